"""Training off the CPU, on the stand-in accelerator."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Job
from dist_dignn.loaders import residence
from dist_dignn.models.baselines import kipf_gcn
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.nn.ops import nonlinear
from dist_dignn.pairs import examples
from dist_dignn.pairs.signatures import Diffusion
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.planning.presets import with_preset
from dist_dignn.solvers import elimination
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.worker import run_worker
from tests.support import accelerator, dense
from tests.support.cases import RUNS, job_of
from tests.support.graphs import small_data, write_penn94
from tests.support.kernels import pattern, run_all
from tests.support.launches import step_cost
from tests.support.parity import assert_same_result, assert_same_run, train
from tests.support.roads import road_data, road_edges
from tests.support.workers import Listener, Workers, run_job

# The first two only repeat a step many times, and PyG's GATConv reads sizes back.
ON_THE_STAND_IN = [name for name in RUNS if name not in ("batches of one", "picard") and not name.startswith("PyG")]
MORE_WAITS = {
    "links, directed, sampled": 2,  # A fold's first step reads its degrees for the sampler.
    "links, ax, channels": 2,  # A fold's first step reads its A X back.
    "parts, ignn, directed": 2,  # Parts differ in the iterations that they need, so some steps are repeated.
    "deep, neural, directed": 2,  # Each block waits for its own rate, since its W follows from the block before.
    "typed, deep, in pieces": 6,  # So does each diffusion here, since it has a neural Laplacian of its own.
}
NOT_COUNTED = {"loop:_evaluate", "loop:_save", "loop:_finish", "conjugate_gradient:conjugate_gradient"}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """``hosts[k]`` are k processes that may install the stand-in."""
    pools = {size: Workers(size, tmp_path_factory.mktemp("hosts")) for size in (1, 2)}
    yield pools
    for pool in pools.values():
        pool.close()


def on_the_stand_in(group, job, stop_after=None):
    """The run, and for each step the functions in which the host has waited, in the loop or in the sampler."""
    device, starts = accelerator.install(), []

    def counted(trainer, upcoming, step=SplitTrainer._step):
        starts.append(len(accelerator.waits))
        step(trainer, upcoming)

    accelerator.races.clear()
    with patch.object(SplitTrainer, "_step", counted):
        trained = train(group, job, stop_after, device)
    assert not accelerator.races, f"{accelerator.races} add in a varying order"
    steps = [accelerator.waits[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    waits = [[stack for stack in step if {"loop:run", "loaders:_sampled"} & set(stack)] for step in steps]
    # The sizes of a whole graph's patterns are read once, as they are first needed.
    waits[0] = [stack for stack in waits[0] if not {"csr:half", "csr:remote"} & set(stack)]
    return trained, [[stack[-6:] for stack in step if not NOT_COUNTED & set(stack)] for step in waits]


@pytest.mark.parametrize("name", ON_THE_STAND_IN)
def test_it_trains_as_the_cpu_does_and_the_host_waits_at_most_once_a_step(name, make_job, hosts, reference):
    expected = reference(name)
    ((trained, waits),) = hosts[1].call(on_the_stand_in, job_of(make_job, name, checkpoint_seconds=1e6))
    assert_same_run(trained, expected)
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
def test_two_workers_train_as_one_cpu_does(name, make_job, hosts, reference):
    assert_same_run(hosts[2].call(on_the_stand_in, job_of(make_job, name, 2))[0][0], reference(name))


@pytest.mark.parametrize(
    "name",
    [
        "sampled table, labels, contrast",
        "sampled regression",
        "bins, sampled",
        "edge features, directed, sampled",
        "parts, deep, attention",
        "dignn, graphs",
        "links, directed, sampled",
    ],
)
def test_a_shard_that_stays_on_the_host_trains_the_same(name, make_job, hosts, reference):
    size = 2 if "table" in name else 1
    job = job_of(make_job, name, size, shard_on="host")
    assert_same_run(hosts[size].call(on_the_stand_in, job)[0][0], reference(name))


def largest_on_a_device_of(group, job, memory):
    """The most elements that any tensor has had there, in a run that is stopped and resumed."""
    sizes = []

    def recorded(cls, held, new=accelerator.DeviceTensor.__new__):
        sizes.append(held.numel())
        return new(cls, held)

    device = accelerator.install()
    with (
        patch.object(residence, "device_bytes", lambda _: memory),
        patch.object(accelerator.DeviceTensor, "__new__", recorded),
    ):
        assert run_job(group, job, 3, device) is None
        return run_job(group, job, None, device), max(sizes)


@pytest.mark.parametrize("settings", [{"fanout": 1, "table_fanout": 1}, {"sampler": "parts"}], ids=str)
def test_of_a_shard_that_is_too_large_for_the_device_only_batches_get_there(settings, make_job, hosts):
    graph = small_data(6000, 12_000)
    settings = settings | {"encoder": "table", "batch_size": 200, "epochs": 1, "dtype": "float64"}
    ((resident, whole),), ((result, largest),) = (
        hosts[1].call(largest_on_a_device_of, make_job(graph, **settings), memory) for memory in (2**30, 2**20)
    )
    assert_same_result(result, resident)
    assert largest < whole / 4 and whole >= 6000 * 8


def features_alone_on_the_stand_in(group, job):
    return run_worker(job, group, accelerator.install(), Listener()).features_alone


def test_the_features_alone_score_as_on_the_cpu(make_job, hosts):
    (found,) = hosts[1].call(features_alone_on_the_stand_in, job_of(make_job, "gcn, sampled"))
    assert (
        found
        and found
        == run_worker(job_of(make_job, "gcn, sampled"), Group(), torch.device("cpu"), Listener()).features_alone
    )


def test_a_run_that_is_stopped_resumes(make_job, hosts, reference):
    job = job_of(make_job, "sampled table, labels, contrast")
    assert hosts[1].call(on_the_stand_in, job, 3)[0][0].result is None
    ((trained, waits),) = hosts[1].call(on_the_stand_in, job)
    assert_same_result(trained.result, reference("sampled table, labels, contrast").result)
    assert len(waits) == 2 * 4 - 3


def with_a_fault(group, job, fault):
    def planted(graph, x, propagate=kipf_gcn.propagate):
        if fault == "atomics":
            return propagate(graph, x).index_select(0, torch.arange(graph.csr.rows, device=x.device) // 2)
        return propagate(graph, x) * (torch.ones(x.shape[1]) if fault == "tensor" else 1 + 0 * x.sum().item())

    with patch.object(kipf_gcn, "propagate", planted):
        return on_the_stand_in(group, job)


def test_a_planted_cpu_tensor_fails_and_a_planted_read_is_counted(make_job, hosts):
    with pytest.raises(AssertionError, match="mixes the devices"):
        hosts[1].call(with_a_fault, job_of(make_job, "kipf-gcn, sampled"), "tensor")
    assert min(map(len, hosts[1].call(with_a_fault, job_of(make_job, "kipf-gcn, sampled"), "read")[0][1])) >= 2


def test_a_planted_sum_with_atomics_fails(make_job, hosts):
    with pytest.raises(AssertionError, match="varying order"):
        hosts[1].call(with_a_fault, job_of(make_job, "kipf-gcn, sampled"), "atomics")


def with_a_short_budget(group, job):
    with patch.object(nonlinear, "FIRST_BUDGET", 2):
        return on_the_stand_in(group, job)


def test_a_step_that_runs_out_of_its_iterations_is_repeated(make_job, hosts, reference):
    ((trained, waits),) = hosts[1].call(with_a_short_budget, job_of(make_job, "ignn, sampled"))
    assert_same_run(trained, reference("ignn, sampled"))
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


def test_a_step_of_penn94s_preset_queues_at_most_150_operations(hosts, cache, tmp_path):
    pytest.importorskip("triton")
    write_penn94(tmp_path, 300, 9_000)
    store = open_graph("penn94", cache, str(tmp_path))
    config = make_plan(with_preset(Request.of({"model": "dignn", "eval_every": 10}), "penn94"), store.info)
    (cost,) = hosts[1].call(step_cost, Job(config, ensure_partition(store, 1, cache), cache), True)
    assert {"triton choose_rows", "triton sparse_dropout", "mm", "_fused_adam_"} <= set(cost.operations)
    assert len(cost.operations) <= 150


ROADS = {"model": "dignn-deep", "layers": 1, "label_propagation": False}


def test_a_step_on_a_road_graph_takes_at_most_three_times_the_sweeps_of_the_cpu(make_job, hosts):
    pytest.importorskip("triton")
    job = make_job(road_data(1000), **ROADS, eval_every=10)
    (cpu,), (device,) = (hosts[1].call(step_cost, job, on_device) for on_device in (False, True))
    assert "triton factorize" in device.operations
    assert cpu.sweeps <= device.sweeps <= 3 * cpu.sweeps


def eliminating_on_the_stand_in(group, job, small_core):
    with patch.object(elimination, "SMALL_CORE", small_core):
        return on_the_stand_in(group, job)


@pytest.mark.parametrize(
    ("parts", "owners", "small_core"), [(1, None, 1024), (2, None, 1024), (2, np.zeros(200, int), 1024), (2, None, 0)]
)
def test_elimination_by_levels_trains_as_one_cpu_does(parts, owners, small_core, make_job, hosts):
    graph = road_data(200)
    settings = ROADS | {"solver": "elimination", "mu": 0.5, "ranges": 1, "dtype": "float64"}
    settings |= {"epochs": 2, "eval_every": 2, "checkpoint_seconds": 1e6}
    job = make_job(graph, parts, owners, **settings)
    trained, waits = hosts[parts].call(eliminating_on_the_stand_in, job, small_core)[0]
    assert_same_run(trained, train(Group(), make_job(graph, **settings)))
    assert parts > 1 or max(map(len, waits[1:])) == 1


def road_layer_on_the_stand_in(group, layer, x, edge_index):
    device = accelerator.install()
    z = layer.to(device)(x.to(device), edge_index.to(device))
    return z.detach().cpu(), layer.solves.forward.solver


@pytest.mark.parametrize(("solver", "used"), [("elimination", "elimination"), ("auto", "chebyshev")])
def test_the_layer_alone_eliminates_on_a_device_only_if_it_is_told_to(solver, used, hosts):
    x, edge_index = torch.randn(100, 3).double(), road_edges(100)
    layer = ImplicitDiffusion(3, 0.1, "neural", 1e-9, solver=solver).double()
    ((z, name),) = hosts[1].call(road_layer_on_the_stand_in, layer, x, edge_index)
    assert name == used
    assert_close(z, dense.equilibrium(layer, x, edge_index), rtol=0, atol=1e-8)


def signatures_in_a_run(group, job, on_device):
    """The rows of each set of signatures, and the operations that were queued for it."""
    device, found = accelerator.install(), []

    def recorded(*arguments, diffused=Diffusion.__call__, **options):
        before = len(accelerator.queued)
        signatures = diffused(*arguments, **options)
        found.append((signatures.rows, len(accelerator.queued) - before))
        return signatures

    with patch.object(Diffusion, "__call__", recorded), patch.object(examples, "MAX_CUTS", 1):
        train(group, job, 1, device if on_device else "cpu")
    return found


def test_the_device_diffuses_the_signatures_of_links_as_the_cpu_does(make_job, hosts):
    (cpu,), (device,) = (
        hosts[1].call(signatures_in_a_run, job_of(make_job, "links, no features", dtype="float32"), on_device)
        for on_device in (False, True)
    )
    assert device and all(operations > 0 for _, operations in device)
    assert_close([rows for rows, _ in device], [rows for rows, _ in cpu], rtol=0, atol=1e-5)
