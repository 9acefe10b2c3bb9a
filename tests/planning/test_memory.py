import numpy as np
import pytest

from benchmarks.cost import StepCost
from dist_dignn.planning.memory import Share, workers_needed
from tests.support.graphs import small_data
from tests.support.workers import run_job


@pytest.mark.parametrize("encoder", ["mlp", "neighbors", "linkx"])
def test_the_halo_bytes_are_those_of_a_run(encoder, make_job, workers):
    # With this tolerance, both solves run into the cap.
    job = make_job(small_data(), 2, encoder=encoder, epochs=1, tol=1e-30, max_sweeps=3, solver="jacobi")
    costs = (StepCost(Share(s.nodes, s.entries, s.halo), 8, encoder, 96, sweeps=3) for s in job.partition.info.shards)
    assert workers(2).call(run_job, job)[0].halo_bytes_per_step == sum(cost.halo_bytes for cost in costs)


def test_the_estimated_halo_is_that_of_a_random_partition(make_job):
    info = make_job(small_data(4000, 8000), 4, np.arange(4000) % 4).partition.info
    assert Share.of(4000, info.graph.entries, 4).halo == pytest.approx(info.shards[0].halo, rel=0.05)


def test_a_worse_cut_needs_more_workers():
    def needed(gib, cut):
        return workers_needed(10**7, 10**8, gib * 2**30, cut, 64, "neighbors", 400)

    assert needed(1000, 1) == 1 < needed(8, 0.05) < needed(8, 1) and needed(0.1, 0) is None


def test_info_says_how_many_workers_a_graph_needs(cli, demo_graph):
    assert "1, with 8 GiB each" in cli("info", demo_graph, "--memory", 8)[1]
    assert "no number will do with 0.1 GiB each" in cli("info", demo_graph, "--memory", 0.1)[1]
