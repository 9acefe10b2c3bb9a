"""Similarities, recency and the negatives of a recommender, against dense arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from dist_dignn.config import Plan
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.pairs import paths
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.folds import FOLDS
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.recency import RECENT, Recency
from dist_dignn.pairs.similarity import GAINS, similarities
from dist_dignn.pairs.training_negatives import MAX_LINKS_A_SOURCE, draw_targets, some_of_each
from tests.support.adjacency import adjacency_of, as_matrix
from tests.support.edges import purchases

USERS, NODES = 8, 20


@pytest.fixture
def shop():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((USERS, NODES - USERS)) < 0.3)
    edges = replace(EdgeRows.plain(users, USERS + items), times=random.permutation(len(users)).astype(float))
    return adjacency_of(NODES, edges.sources, edges.targets), edges


def test_similarities_are_cosines_between_rows_of_the_adjacency(shop):
    graph = shop[0]
    dense = as_matrix(graph)
    rows = dense / np.sqrt(graph.degrees.clip(1))[:, None]
    cosines = rows @ rows.T * (1 - np.eye(NODES))
    ends = np.stack(np.divmod(np.arange(NODES**2), NODES))
    found = np.expm1(similarities(graph, ends, np.empty((len(graph.neighbors), 0), np.float32))) / np.tile(GAINS, 2)
    largest = (cosines[:, :, None] * dense).max(1)
    for column, expected in enumerate([(cosines > 0) @ dense, cosines @ dense, cosines**2 @ dense, largest]):
        np.testing.assert_allclose(found[:, column], expected.ravel(), rtol=1e-5)
        np.testing.assert_allclose(found[:, len(GAINS) + column], expected.T.ravel(), rtol=1e-5)


def test_recency_goes_by_the_order_of_the_times_alone(shop):
    graph, edges = shop
    recency = Recency.of(graph, edges)
    weights = np.exp(-(len(edges) - 0.5 - edges.times) / len(edges) / RECENT)
    assert recency.popularity[USERS:] == pytest.approx(np.bincount(edges.targets, weights, NODES)[USERS:], rel=0.02)
    np.testing.assert_array_equal(
        Recency.of(graph, replace(edges, times=1e9 + edges.times**3)).of_nodes, recency.of_nodes
    )
    untimed = Recency.of(graph, replace(edges, times=None))
    assert untimed.popularity == pytest.approx(RECENT * graph.degrees, rel=1e-3)


@pytest.mark.parametrize("config", [Plan(), Plan(negatives=3, hard_negatives=0.4)])
def test_a_target_is_drawn_as_often_as_the_log_q_correction_assumes(config, shop):
    graph, links = shop[0], 50_000
    targets = np.arange(USERS, NODES)
    drawn = draw_targets(graph, links, np.zeros(links, int), np.arange(links), targets, config, Draws((0,)))
    counts = np.bincount(drawn.ends[1], minlength=NODES)[USERS:]
    expected = drawn.frequencies(0 * targets, paths.count_paths(graph, 0 * targets, targets)) / len(targets)
    assert counts == pytest.approx(expected, rel=0.04)
    assert counts.max() > 1.5 * counts.min()


def test_a_source_with_very_many_links_gives_only_some():
    sources = np.repeat([3, 1, 2], [100, 2, MAX_LINKS_A_SOURCE])
    chosen = some_of_each(sources, np.arange(len(sources)), Draws((0,)))
    assert len(set(chosen)) == len(chosen)
    assert np.bincount(sources[chosen]).tolist() == [0, 2, MAX_LINKS_A_SOURCE, MAX_LINKS_A_SOURCE]


def test_each_fold_of_timed_links_sees_only_the_past(imported):
    store = imported(purchases()[0], bipartite=True, time="date").store
    links = Links(store, store.info, Plan(recency=True))
    split, times = links.split(0), links.edges.times
    folds, rows = links.folds(split), split.examples(TRAIN)
    for fold in range(FOLDS):
        asked, visible = rows[folds.numbers[rows] == fold], split.visible & ~folds.hidden(fold)
        assert len(asked) > 100 and visible.sum() > 500
        assert times[visible].max() <= times[asked].min()
        assert not np.isin(split.groups[visible], split.groups[asked]).any()
