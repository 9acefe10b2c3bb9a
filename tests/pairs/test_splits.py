"""A split that is drawn up from parts of the edge table is that of the whole table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.distributed.ranking import Quantiles
from dist_dignn.graph.block import TEST, VAL
from dist_dignn.graph.splits import cuts_by_time
from dist_dignn.pairs import table
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.splits import find_cuts
from dist_dignn.tasks.edge import EdgeTask
from dist_dignn.tasks.link import LinkTask


@given(st.lists(st.tuples(st.floats(-1e18, 1e18), st.integers(1, 40)), max_size=30), st.integers(1, 3))
def test_a_few_runs_give_the_cuts_of_all_times(runs, parts):
    times = np.array([time for time, size in runs for _ in range(size)])
    quantiles = Quantiles(Group(), [np.sort(times[part::parts]) for part in range(parts)])
    for held_out in ((0.05, 0.1), (0.1, 0.1)):
        assert find_cuts(quantiles.run_at, quantiles.size, held_out) == cuts_by_time(times, held_out)


def random_edges():
    random = np.random.default_rng(0)
    edges = pd.DataFrame(random.integers(50, size=(500, 2)), columns=["source", "target"])
    parts = random.choice(["train", "train", "val", "test", None], 500)
    return edges.assign(time=random.integers(40, size=500), part=parts, y=random.integers(2, size=500))


@pytest.mark.parametrize("task", [LinkTask, EdgeTask])
@pytest.mark.parametrize("options", [{}, {"directed": True}, {"time": "time"}, {"edge_split": "part"}], ids=str)
def test_the_driver_finds_in_seven_parts_what_a_worker_finds_in_one(task, options, imported, monkeypatch):
    store = imported(random_edges(), edge_label="y", **options).store
    whole = task.GRAPH(store, store.info, Plan()).split(0)
    described = task.described(store, Plan())
    kept = task(described).training_graph(store, Plan(known_labels=True))

    monkeypatch.setattr(table, "ROWS_A_PART", 80)
    parts = list(table.FirstSplit(task.GRAPH.ROWS, store))
    assert len(parts) == 7
    for rows, split in parts:
        np.testing.assert_array_equal(split.roles, whole.roles[rows.numbers])
        np.testing.assert_array_equal(split.asked, whole.asked[rows.numbers])
    assert task.described(store, Plan()) == described
    found = task(described).training_graph(store, Plan(known_labels=True))
    np.testing.assert_equal([found.labelled_pairs, found.pair_labels], [kept.labelled_pairs, kept.pair_labels])
    assert set(found.trained_pairs) == set(kept.trained_pairs)
    assert found.trained_pairs.tolist() == sorted(found.trained_pairs)


def test_a_random_split_holds_out_the_last_of_a_permutation_of_the_pairs(imported):
    """Stored models are scored on it."""
    store = imported(random_edges()[["source", "target"]].query("source != target")).store
    links = Links(store, store.info, Plan())
    order = np.argsort(links.keys.of(links.edges.sources, links.edges.targets))
    roles = links.split(3).roles[order][np.argsort(np.random.default_rng(3).permutation(len(order)))]
    assert (np.diff(roles) >= 0).all()
    assert [(roles == role).sum() for role in (VAL, TEST)] == [round(0.05 * len(roles)), round(0.1 * len(roles))]
