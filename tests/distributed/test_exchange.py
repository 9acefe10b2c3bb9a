"""How a solve keeps its halo up to date. In 16 or 8 bits, it keeps its tolerance."""

import numpy as np
import pytest
import torch

from dist_dignn.distributed import Group
from dist_dignn.distributed.deltas import CODECS
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.solvers import DiffusionSystem
from tests.support.allocations import Allocations
from tests.support.graphs import small_data
from tests.support.workers import run_job


def solve(group, job, mu, tol):
    """The ids, Z, the gradient at the right-hand side's rows, and the bytes sent."""
    whole = load_worker_data(job.partition, job.config, group, torch.device("cpu")).whole
    layer, x = ImplicitDiffusion(24, mu, "random_walk", tol), whole.features.clone().requires_grad_()
    z = layer(x, whole.graph)
    z.backward(whole.features.flip(1) * 1e-9)
    assert layer.solves.forward.converged and layer.solves.backward.converged
    return whole.ids.numpy(), z.detach().numpy(), x.grad.numpy(), group.meter.halo_bytes


@pytest.mark.parametrize("exchange", ["16bit", "8bit"])
@pytest.mark.parametrize("directed", [False, True])
def test_both_solves_stay_within_the_tolerance(exchange, directed, make_job, workers):
    graph, settings = small_data(directed=directed, weighted=True), {"dtype": "float64", "exchange": exchange}
    alone, shared = make_job(graph, **settings), make_job(graph, 3, **settings)
    for mu, tol in ((2.5, 1e-4), (0.05, 1e-4), (2.5, 1e-10), (15_000, 1e-8)):
        _, *exact, _ = solve(Group(), alone, mu, 1e-14)
        ids, *found = map(np.concatenate, list(zip(*workers(3).call(solve, shared, mu, tol), strict=True))[:3])
        for ours, theirs in zip(found, exact, strict=True):
            assert 0 < np.linalg.norm(ours - theirs[ids]) <= tol * np.linalg.norm(theirs)


def test_eight_bits_halve_a_steps_bytes_and_keep_its_loss(make_job, workers):
    graph, settings = small_data(), {"hidden": 32, "encoder": "linkx", "epochs": 5, "train_tol": 1e-4}
    plain, small = (workers(2).call(run_job, make_job(graph, 2, exchange=e, **settings))[0] for e in ("plain", "8bit"))
    assert small.halo_bytes_per_step <= plain.halo_bytes_per_step / 2
    assert small.runs[0].loss == pytest.approx(plain.runs[0].loss, abs=1e-3)


def test_a_worker_with_no_halo_takes_part(make_job, workers):
    jobs = (make_job(small_data(), 3, np.arange(120) % 2, exchange=name, epochs=2) for name in ("plain", "8bit"))
    plain, small = (workers(3).call(run_job, job)[0].runs[0].loss for job in jobs)
    assert small == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("exchange", CODECS)
def test_zeros_stay_zeros_and_nan_stays_visible(exchange):
    code = CODECS[exchange]
    rows = code.decode(code.encode(torch.tensor([[0.0, 0, 0], [1, torch.nan, 0], [1e30, -1e30, 0]]))).float()
    assert not rows[0].any() and rows[1].isnan().any()
    assert rows[2].tolist() == pytest.approx([1e30, -1e30, 0], rel=0.01)


def bytes_allocated_in_a_sweep(group, job):
    graph = load_worker_data(job.partition, job.config, group, torch.device("cpu")).whole.graph
    system, start = DiffusionSystem(graph, None, graph.degree), torch.ones(graph.csr.rows, 8)
    z, out = system.iterate(start), system.iterate(start)
    system.relax(z, start, out)
    with Allocations() as watch:
        system.relax(z, start, out)
    return watch.peak


def test_a_plain_sweep_allocates_only_a_number_for_each_worker(make_job, workers):
    assert max(workers(2).call(bytes_allocated_in_a_sweep, make_job(small_data(), 2))) <= 2 * 8
