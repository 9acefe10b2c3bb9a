"""Sharing a solve by rows or by channels."""

import pytest
import torch

from dist_dignn.distributed.layout import PartSizes
from dist_dignn.distributed.meter import Meter
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import small_data


def traffic(group, job):
    """Of a second pass, since the first also gathers the pattern."""
    data = load_worker_data(job.partition, job.config, group, torch.device("cpu"))
    model = task_of(job.partition.info.graph).build(job.config, data.whole.ids, 0).network
    for _ in range(2):
        group.meter = meter = Meter()
        model(data.whole).square().sum().backward()
    return meter.solves["forward"][0].sweeps, len(meter.exchanges) + len(meter.reductions), meter.halo_bytes


@pytest.mark.parametrize("solver", ["chebyshev", "cg"])
def test_by_channels_the_traffic_does_not_grow_with_the_sweeps(solver, make_job, workers):
    def at(layout, tol):
        job = make_job(small_data(), 2, layout=layout, solver=solver, mu=0.1, train_tol=tol)
        return workers(2).call(traffic, job)[0]

    few, many = at("channels", 1e-1), at("channels", 1e-4)
    assert many[0] > 1.5 * few[0] and many[1:] == few[1:]
    assert at("rows", 1e-4)[2] > 1.5 * at("rows", 1e-1)[2] > many[2]


def test_auto_takes_channels_for_a_large_halo_that_is_sent_often(make_job, workers):
    def sent(layout):
        job = make_job(small_data(2000, 20_000), 2, layout=layout, mu=0.1, hidden=32, train_tol=1e-4)
        return workers(2).call(traffic, job)[0][2]

    assert sent("auto") == sent("channels") < sent("rows") / 3


@pytest.mark.parametrize(
    ("nodes", "entries", "halo", "sweeps", "pays"),
    [
        (9000, 800_000, 7000, 20, True),
        (9000, 800_000, 7000, 1, False),
        (500_000, 1_400_000, 1000, 200, False),
        (9_000_000, 800_000_000, 7_000_000, 20, False),
    ],
    ids=["a bad cut", "one sweep", "a good cut", "too large to hold"],
)
def test_the_cost_model(nodes, entries, halo, sweeps, pays):
    assert PartSizes([nodes] * 2, [entries] * 2, [halo] * 2).channels_pay(64, sweeps, learned=True) == pays
