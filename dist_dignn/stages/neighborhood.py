"""What lies around each node, from one hop to a hundred, as columns that a tree can split on."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.frontier import tape_of
from dist_dignn.distributed.functions import extended, summed
from dist_dignn.kernels.indexing import take_rows
from dist_dignn.nn.equilibrium import SolveLog, equilibrium
from dist_dignn.nn.local_solve import solved
from dist_dignn.nn.ops.edges import product
from dist_dignn.solvers import Solver

RANGES = (0.1, 0.01, 0.001)
"""The μ of each diffusion."""
TOL = 0.01
MAX_SWEEPS = 128
"""Chebyshev's iteration needs fewer. On a directed graph, they limit the range."""
BLOCKS = 4 + len(RANGES)
BINS_PER_STD = 16
"""Of the grid that the trees are fitted on."""
MODE_WINDOW = 0.05
"""The mode is the middle of the narrowest range that holds this share of the values."""


def neighborhood(graph: LocalGraph, x: Tensor) -> Iterator[Tensor]:
    """Summarize ``x`` and the logarithm of the degree around each node. It is differentiable.

    The degree and the diffusions are centered on their mean over the graph's edges. On a compact graph a diffusion is
    nearly that mean everywhere, and on next month's graph the mean moves by far more than the nodes differ.

    Args:
        x: (nodes, columns), in float64.

    Yields:
        Blocks of (nodes, columns + 1): a node's own values; their mean over one hop, and over two; their maximum
        over one; and the neighbors' mean of each diffusion.
    """
    graph = graph.in_float64()
    tape = tape_of(graph)
    degree = product(graph, x.new_ones(len(x), 1))
    measure = torch.where(degree > 0, degree, 1)

    def centered(values: Tensor) -> Tensor:
        terms = torch.cat([degree * values, degree], 1)
        totals = tape.total(terms) if tape else summed(graph.halo.group, terms.sum(0))
        return values - totals[:-1] / torch.where(totals[-1] > 0, totals[-1], 1)

    x = torch.cat([x, centered(degree.log1p())], 1)
    near = product(graph, x) / measure
    yield x
    yield near
    yield product(graph, near) / measure
    yield _largest(graph, x)
    # Both take a number of sweeps that μ alone decides, so that rounding cannot change it.
    solver = Solver("chebyshev" if graph.symmetric else "jacobi", TOL, MAX_SWEEPS)
    for mu in RANGES:
        mass = mu * measure[:, 0]
        whole = partial(equilibrium, x, graph.weight, mass, graph, solver, SolveLog(warns=False), mu / (1 + mu))
        diffused = solved(graph, mass, x, whole)
        yield centered(product(graph, diffused) / measure)


def coarsened(columns: np.ndarray) -> np.ndarray:
    """The blocks of the training nodes side by side, with the diffusions on a coarse grid, for fitting trees.

    Far from a rare feature its diffusion is all but constant. A threshold among those values would be crossed by every
    such node once a single new one moves the graph's mean. So the commonest value lies midway between two thresholds.
    """
    first = columns.shape[1] // BLOCKS * (BLOCKS - len(RANGES))
    diffusions = columns[:, first:].astype(np.float64)
    ordered = np.sort(diffusions, 0)
    span = max(int(MODE_WINDOW * len(ordered)), 1)
    if len(ordered) <= span:
        return columns
    densest = (ordered[span:] - ordered[:-span]).argmin(0) + span // 2
    mode = np.take_along_axis(ordered, densest[None], 0)
    step = (diffusions.std(0) / BINS_PER_STD).clip(min=np.finfo(np.float32).tiny)
    return np.hstack([columns[:, :first], mode + step * ((diffusions - mode) / step).round()], dtype=np.float32)


def _largest(graph: LocalGraph, x: Tensor) -> Tensor:
    """One column at a time, so that no tensor has edges × columns. A node without neighbors gets zero."""
    sources = graph.csr.columns.long()
    targets = graph.csr.entry_rows()
    if cut := graph.boundary:
        sources = torch.cat([sources, cut.csr.columns.long()])
        targets = torch.cat([targets, cut.csr.entry_rows()])
    sent = cut.extend(x) if cut else extended(graph.halo, x)
    largest = [
        x.new_zeros(len(x)).scatter_reduce(0, targets, take_rows(column, sources), "amax", include_self=False)
        for column in sent.T.contiguous()
    ]
    return torch.stack(largest, 1)
