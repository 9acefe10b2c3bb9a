"""Without a GPU, Triton's interpreter runs the kernels, and its compiler builds them."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import pytest
import torch
from torch.testing import assert_close

from dist_dignn.errors import InputError
from dist_dignn.kernels import select_kernels, torch_backend
from dist_dignn.nn import ImplicitDiffusion
from tests.support.kernels import pattern, run_all

triton = pytest.importorskip("triton")


def compare_with_the_reference(device, rows):
    kernels = select_kernels("triton", torch.device(device))
    csr = pattern(rows, width=600)  # Its full row is a hub of three pieces.
    for channels, dtype, tolerance in ((5, torch.float32, 1e-4), (70, torch.float64, 1e-12)):
        results = [run_all(backend, csr, channels, dtype, device) for backend in (kernels, torch_backend)]
        assert_close(*results, rtol=tolerance, atol=tolerance)
    assert kernels._pieces(csr.to(torch.device(device))).slot_count == 3

    torch.manual_seed(0)
    x, edges = torch.randn(6, 4, device=device).double().requires_grad_(), torch.randint(6, (2, 9), device=device)
    layer, results = ImplicitDiffusion(4, mu=9.0).to(device).double(), []
    for layer.backend in ("triton", "torch"):
        z = layer(x, torch.cat([edges, edges.flip(0)], dim=1))
        results.append([z, *torch.autograd.grad(z.square().sum(), [x, *layer.parameters()])])
    assert_close(*results, rtol=1e-7, atol=1e-7)


def test_the_interpreter_matches_the_reference(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # It is read as Triton is imported, so that needs a new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(compare_with_the_reference, "cpu", 8).result()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_reference():
    compare_with_the_reference("cuda", 500)


def test_every_launch_compiles_for_a_cuda_target():
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import JITFunction, mangle_type

    from dist_dignn.kernels import triton_backend

    built = {}

    def build(program, *arguments, **launch):
        given = dict(zip(program.params, arguments, strict=True))
        fixed = {param.name: value for param, value in given.items() if param.is_constexpr or value is None}
        types = {
            param.name: "constexpr" if param.name in fixed else mangle_type(value) for param, value in given.items()
        }
        if (key := (program.__name__, str(types), str(fixed))) not in built:
            built[key] = triton.compile(ASTSource(program, types, fixed), GPUTarget("cuda", 80, 32)).asm["cubin"]

    with patch.object(JITFunction, "run", build):
        run_all(triton_backend, pattern(8, width=600), 64, torch.float32)
    assert {name for name, *_ in built} == {"sum_pieces", "finish_hubs", "compare_ends"}
    assert all(cubin.startswith(b"\x7fELF") for cubin in built.values())


def test_on_the_cpu_it_is_refused():
    with pytest.raises(InputError, match="runs on cuda, but the graph is on cpu"):
        select_kernels("triton", torch.device("cpu"))
