"""Training off the CPU: on the stand-in accelerator, and on a GPU if there is one."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dist_dignn.models.baselines import gcn
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.nn.ops import nonlinear
from dist_dignn.parallel import Group
from dist_dignn.parallel.meter import Stopwatch
from dist_dignn.spellings import MODELS
from dist_dignn.training import worker
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.worker import run_worker
from tests.support import accelerator
from tests.support.cases import CASES, SETS
from tests.support.graphs import small_data
from tests.support.kernels import pattern, run_all
from tests.support.workers import Listener, Workers, run_job

SAMPLED = {"batch_size": 30, "fanout": "3,2", "epochs": 2}
EVERY_MODEL = {
    f"{model}, {mode}": (lambda: small_data(sparse=True), {"model": model, "encoder": "auto", "epochs": 4, **settings})
    for model in MODELS
    for mode, settings in (("full-graph", {"eval_every": 3}), ("sampled", SAMPLED))
}
OPTIONS = {
    name: (lambda graph=graph: small_data(**graph), {**settings, "epochs": 2})
    for name, (graph, settings) in CASES.items()
    if name not in ("batches of one", "picard") and not name.startswith("PyG")  # Its GATConv reads sizes back.
}
RUNS = EVERY_MODEL | OPTIONS | {name: (graphs, {**settings, "epochs": 1}) for name, (graphs, settings) in SETS.items()}
MORE_WAITS = {
    "links, directed, sampled": 2,  # A fold's first step reads its degrees for the sampler.
    "deep, neural, directed": 2,  # Each block waits for its own rate, since its W follows from the block before.
    "parts, ignn, directed": 2,  # Parts differ in the iterations that they need, so some steps are repeated.
}
NOT_COUNTED = {"loop:_evaluate", "loop:_save", "loop:_finish", "conjugate_gradient:conjugate_gradient"}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """``hosts[k]`` are k processes that may install the stand-in."""
    pools = {size: Workers(size, tmp_path_factory.mktemp("hosts")) for size in (1, 2)}
    yield pools
    for pool in pools.values():
        pool.close()


@pytest.fixture
def job_of(make_job):
    def make(name, parts=1, **more):
        graph, settings = RUNS[name]
        # Conjugate gradients go on for longer off the CPU, so only a tight tolerance gives the CPU's result.
        tol = {"tol": 1e-12} if settings.get("solver") == "cg" else {}
        return make_job(graph(), parts, **{"dtype": "float64", **tol, **settings, **more})

    return make


def on_the_stand_in(group, job, stop_after=None):
    """The result, and for each step the functions in which the host has waited, in the loop or in the sampler."""
    device, starts = accelerator.install(), []

    def counted(trainer, upcoming, step=SplitTrainer._step):
        starts.append(len(accelerator.waits))
        step(trainer, upcoming)

    with patch.object(SplitTrainer, "_step", counted), patch.object(worker, "features_alone", return_value=None):
        result = run_worker(job, group, device, Listener(stop_after))
    steps = [accelerator.waits[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    waits = [[stack for stack in step if {"loop:run", "loaders:_sampled"} & set(stack)] for step in steps]
    # The sizes of a whole graph's patterns are read once, as they are first needed.
    waits[0] = [stack for stack in waits[0] if not {"csr:half", "csr:remote"} & set(stack)]
    return result, [[stack[-6:] for stack in step if not NOT_COUNTED & set(stack)] for step in waits]


def assert_same(result, expected):
    np.testing.assert_allclose(result.runs[0].loss, expected.runs[0].loss, rtol=0, atol=1e-9)
    assert (result.val, result.test) == pytest.approx((expected.val, expected.test), rel=0, abs=1e-9)


@pytest.mark.parametrize("name", RUNS)
def test_it_trains_as_the_cpu_does_and_the_host_waits_at_most_once_a_step(name, job_of, hosts):
    ((result, waits),) = hosts[1].call(on_the_stand_in, job_of(name, checkpoint_seconds=1e6))
    assert_same(result, run_job(Group(), job_of(name)))
    assert len(waits) > 1 and max(map(len, waits)) <= MORE_WAITS.get(name, 1), waits


@pytest.mark.parametrize(
    "name",
    [
        "table, labels, contrast, in pieces",
        "sampled linkx, directed",
        "overlapped",
        "overlapped, sampled",
        "gind, directed",
        "multi-label, PR-AUC",
        "dignn, graphs",
    ],
)
def test_two_workers_train_as_one_cpu_does(name, job_of, hosts):
    assert_same(hosts[2].call(on_the_stand_in, job_of(name, 2))[0][0], run_job(Group(), job_of(name)))


def features_alone_on_the_stand_in(group, job):
    return run_worker(job, group, accelerator.install(), Listener()).features_alone


def test_the_features_alone_score_as_on_the_cpu(job_of, hosts):
    (found,) = hosts[1].call(features_alone_on_the_stand_in, job_of("gcn, sampled"))
    assert found and found == run_job(Group(), job_of("gcn, sampled")).features_alone


def test_a_run_that_is_stopped_resumes(job_of, hosts):
    job = job_of("sampled table, labels, contrast")
    assert hosts[1].call(on_the_stand_in, job, 3)[0][0] is None
    ((result, waits),) = hosts[1].call(on_the_stand_in, job)
    assert_same(result, run_job(Group(), job_of("sampled table, labels, contrast")))
    assert len(waits) == 2 * 4 - 3


def with_a_fault(group, job, fault):
    def planted(graph, x, propagate=gcn.propagate):
        return propagate(graph, x) * (torch.ones(x.shape[1]) if fault == "tensor" else 1 + 0 * x.sum().item())

    with patch.object(gcn, "propagate", planted):
        return on_the_stand_in(group, job)


def test_a_planted_cpu_tensor_fails_and_a_planted_read_is_counted(job_of, hosts):
    with pytest.raises(AssertionError, match="mixes the devices"):
        hosts[1].call(with_a_fault, job_of("gcn, sampled"), "tensor")
    assert min(map(len, hosts[1].call(with_a_fault, job_of("gcn, sampled"), "read")[0][1])) >= 2


def with_a_short_budget(group, job):
    with patch.object(nonlinear, "FIRST_BUDGET", 2):
        return on_the_stand_in(group, job)


def test_a_step_that_runs_out_of_its_iterations_is_repeated(job_of, hosts):
    ((result, waits),) = hosts[1].call(with_a_short_budget, job_of("ignn, sampled", epochs=1))
    assert_same(result, run_job(Group(), job_of("ignn, sampled", epochs=1)))
    assert len(waits[0]) > 1


def layer_on(device, laplacian, directed):
    data = small_data(directed=directed, weighted=True)
    torch.manual_seed(0)
    layer = ImplicitDiffusion(24, laplacian=laplacian).to(device, torch.float64)
    x = data.x.to(device, torch.float64).requires_grad_()
    z = layer(x, data.edge_index.to(device), data.edge_weight.to(device))
    return [tensor.detach().cpu() for tensor in (z, *torch.autograd.grad(z.square().sum(), [x, *layer.parameters()]))]


def layer_on_the_stand_in(group, *arguments):
    accelerator.waits.clear()
    return layer_on(accelerator.install(), *arguments), {name for stack in accelerator.waits for name in stack}


@pytest.mark.parametrize(("laplacian", "directed"), [("neural", False), ("neural", True), ("normalized", True)])
def test_the_layer_alone_transposes_its_graph_on_the_device(laplacian, directed, hosts):
    ((results, waited_in),) = hosts[1].call(layer_on_the_stand_in, laplacian, directed)
    assert_close(results, layer_on("cpu", laplacian, directed))
    assert "system:spectral_gaps" in waited_in and "csr:transpose" not in waited_in


def waits_in_the_triton_backend(group):
    from triton import JITFunction

    from dist_dignn.kernels import triton_backend

    def launch(program, *arguments, **options):
        assert not any(torch.is_tensor(argument) and argument.is_cpu for argument in arguments)

    accelerator.waits.clear()
    with patch.object(JITFunction, "run", launch):
        run_all(triton_backend, pattern(8, width=600), 8, torch.float32, accelerator.install())
    return [
        stack for stack in accelerator.waits if any(name.endswith("_backend", 0, name.index(":")) for name in stack)
    ]


def test_the_triton_backend_reads_nothing_back_for_a_new_pattern(hosts):
    pytest.importorskip("triton")
    assert hosts[1].call(waits_in_the_triton_backend) == [[]]


@pytest.mark.gpu
@pytest.mark.parametrize("name", RUNS)
def test_a_gpu_trains_as_the_cpu_does(name, job_of):
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    assert_same(run_worker(job_of(name), Group(), last, Listener()), run_job(Group(), job_of(name)))


@pytest.mark.gpu
def test_a_stopwatch_on_a_gpu_covers_the_work_that_was_queued():
    matrix, done = torch.ones(4096, 4096, device="cuda"), torch.cuda.Event()
    with Stopwatch(matrix.device) as stopwatch:
        for _ in range(50):
            matrix @ matrix
        done.record()
    assert stopwatch.seconds > 0 and done.query()
