"""What is computed of a pair, against dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dist_dignn.pairs import paths
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.signatures import MUS, Signatures

NODES = 30


@pytest.fixture(scope="module")
def graph():
    sources, targets = np.random.default_rng(0).integers(NODES, size=(2, 120))
    directed = np.zeros((NODES, NODES))
    directed[sources, targets] = sources != targets
    return Adjacency.of(NODES, sources, targets), directed, np.maximum(directed, directed.T)


def test_paths_are_counted_exactly(graph):
    adjacency, d, a = graph
    step = a / a.sum(1)
    expected = [
        a @ a,
        a / np.log(a.sum(1)) @ a,
        step @ a,
        a @ a @ a,
        step @ step @ a,
        d @ d.T,
        d @ d,
        d.T @ d.T,
        d.T @ d,
    ]
    found = paths.count_paths(adjacency, *np.divmod(np.arange(NODES**2), NODES))
    assert_allclose(found, np.stack(expected, 2).reshape(NODES**2, -1))


@pytest.mark.parametrize(("hops", "column"), [(2, paths.TWO_STEPS), (3, paths.THREE_STEPS)])
def test_a_walk_joins_a_pair_with_the_chance_that_its_baseline_assumes(hops, column, graph):
    starts, ends = paths.draw_walks(graph[0], hops, 10**6, np.random.default_rng(0))
    chances = paths.count_paths(graph[0], *np.divmod(np.arange(NODES**2), NODES))[:, column] / graph[2].sum()
    assert_allclose(np.bincount(starts * NODES + ends, minlength=NODES**2) / 10**6, chances, atol=3e-4)


def test_signatures_are_the_implicit_layers_fixed_point(graph):
    adjacency, _, a = graph
    s, x = a / np.sqrt(np.outer(a.sum(1), a.sum(1))), np.random.default_rng(0).normal(size=(NODES, 70))
    expected = np.stack([x, s @ x, *(mu * np.linalg.solve((1 + mu) * np.eye(NODES) - s, x) for mu in MUS)], 1)
    found = Signatures.diffused(adjacency, x, own=True)
    unit = expected / np.linalg.norm(expected, axis=2, keepdims=True)
    assert_allclose(found.rows, unit, atol=0.03)
    assert_allclose(
        found.cosines(np.array([3]), np.array([7]))[0, :2],
        [unit[3, 0] @ unit[7, 0], (unit[3, 0] @ unit[7, 1] + unit[3, 1] @ unit[7, 0]) / 2],
        atol=1e-5,
    )
