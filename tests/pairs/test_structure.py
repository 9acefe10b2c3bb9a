"""What is computed of a pair, against dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dist_dignn.config import Plan
from dist_dignn.pairs import paths
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.signatures import MUS, SIGNS_AT_ONCE, Diffusion, random_signs
from tests.support.adjacency import adjacency_of

NODES = 30


@pytest.fixture(scope="module")
def graph():
    sources, targets = np.random.default_rng(0).integers(NODES, size=(2, 120))
    directed = np.zeros((NODES, NODES))
    directed[sources, targets] = sources != targets
    return adjacency_of(NODES, sources, targets), directed, np.maximum(directed, directed.T)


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
    walks = np.arange(10**6), Draws((0,))
    starts = paths.draw_starts(graph[0], *walks)
    _, ends = paths.walk(graph[0], starts, hops, *walks)
    chances = paths.count_paths(graph[0], *np.divmod(np.arange(NODES**2), NODES))[:, column] / graph[2].sum()
    assert_allclose(np.bincount(starts * NODES + ends, minlength=NODES**2) / 10**6, chances, atol=3e-4)


def test_signatures_are_the_implicit_layers_fixed_point(graph):
    adjacency, _, a = graph
    s, x = a / np.sqrt(np.outer(a.sum(1), a.sum(1))), np.random.default_rng(0).normal(size=(NODES, 70))
    expected = np.stack([x, s @ x, *(mu * np.linalg.solve((1 + mu) * np.eye(NODES) - s, x) for mu in MUS)], 1)
    found = Diffusion(adjacency, Plan())(x, own=True)
    unit = expected / np.linalg.norm(expected, axis=2, keepdims=True)
    assert_allclose(found.rows, unit, atol=0.03)
    assert_allclose(
        found.cosines(np.array([3]), np.array([7]))[0, :2],
        [unit[3, 0] @ unit[7, 0], (unit[3, 0] @ unit[7, 1] + unit[3, 1] @ unit[7, 0]) / 2],
        atol=1e-5,
    )


def test_a_nodes_signs_are_its_row_of_one_matrix_whichever_rows_are_asked_for():
    rows, wanted = 2 * SIGNS_AT_ONCE + 3, np.array([2 * SIGNS_AT_ONCE + 2, 0, SIGNS_AT_ONCE, 7])
    matrix = 2 * np.random.default_rng(0).integers(2, size=(rows, 9), dtype=np.int8) - 1
    np.testing.assert_array_equal(random_signs(wanted, rows, 9, np.random.default_rng(0)), matrix[wanted])
