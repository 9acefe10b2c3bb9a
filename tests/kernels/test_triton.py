"""Without a GPU, Triton's interpreter runs the kernels, and its compiler builds them."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from subprocess import CalledProcessError
from unittest.mock import patch

import pytest
import torch

from dist_dignn.errors import InputError, SlowBackendWarning
from dist_dignn.kernels import select_kernels, torch_backend
from tests.support.kernels import assert_kernels_match, assert_layer_matches, pattern, run_all

triton = pytest.importorskip("triton")


def compare_with_the_reference():
    from dist_dignn.kernels.triton_backend import WINDOW

    csr = pattern(9, width=800)
    assert csr.offsets[8] // WINDOW - csr.offsets[7] // WINDOW > 2  # The full row holds windows.
    assert_kernels_match("triton", "cpu", csr, 5, torch.float32)
    assert_kernels_match("triton", "cpu", csr, 70, torch.float64)
    assert_layer_matches("triton", "cpu")


def test_the_interpreter_matches_the_reference(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # It is read as Triton is imported, so that needs a new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(compare_with_the_reference).result()


def test_every_launch_compiles_for_a_cuda_target():
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import JITFunction, mangle_type

    from dist_dignn.kernels import triton_backend, triton_programs

    built = {}

    def build(program, *arguments, **launch):
        given = dict(zip(program.params, arguments, strict=True))
        fixed = {param.name: value for param, value in given.items() if param.is_constexpr or value is None}
        types = {
            param.name: "constexpr" if param.name in fixed else param.annotation_type or mangle_type(value)
            for param, value in given.items()
        }
        if (key := (program.__name__, str(types), str(fixed))) not in built:
            built[key] = triton.compile(ASTSource(program, types, fixed), GPUTarget("cuda", 80, 32)).asm["cubin"]

    with patch.object(JITFunction, "run", build):
        run_all(triton_backend, pattern(8, width=600), 64, torch.float32)
    assert {name for name, *_ in built} == {
        name for name, value in vars(triton_programs).items() if isinstance(value, JITFunction) and name[0] != "_"
    }
    assert all(cubin.startswith(b"\x7fELF") for cubin in built.values())


def test_a_launch_is_on_the_device_of_its_tensors():
    from dist_dignn.kernels import triton_backend

    current, launches = [], []

    @contextmanager
    def device_of(tensor):
        current.append(tensor.device)
        yield
        current.pop()

    def launch(program, *arguments, **options):
        launches.append(current == [arguments[0].device])

    with patch("torch.cuda.device_of", device_of), patch.object(triton.JITFunction, "run", launch):
        run_all(triton_backend, pattern(8, width=600), 8, torch.float32)
    assert len(launches) > 20 and all(launches)


def test_where_it_cannot_compile_auto_warns_and_asking_for_it_is_an_error():
    gpu, fault = torch.device("cuda", 99), CalledProcessError(1, ["gcc", "cuda_utils.c"])
    with patch("torch.ones", return_value=torch.ones(1, 1)), patch.object(triton.JITFunction, "run", side_effect=fault):
        with pytest.warns(SlowBackendWarning, match=r"gcc.*Python\.h"):
            assert select_kernels("auto", gpu) is torch_backend
        with pytest.raises(InputError, match=r"gcc.*Python\.h"):
            select_kernels("triton", gpu)


def test_on_the_cpu_it_is_refused():
    with pytest.raises(InputError, match="runs on cuda, but the graph is on cpu"):
        select_kernels("triton", torch.device("cpu"))
