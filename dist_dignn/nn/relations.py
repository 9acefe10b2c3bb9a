"""Layers for a graph with several relations. Each direction of a relation counts as one of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.functions import extended
from dist_dignn.kernels.indexing import add_rows, take_rows
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.ops.edges import weighted_sum

Graph = TypeVar("Graph", bound=LocalGraph)
GAIN = 3.0
"""On the logarithm of a relation's weight, so that Adam can turn one off within a run."""
DEGREE_SCALE = 0.3


def _term_weights(graph: LocalGraph) -> Tensor:
    """With the scale of a sampled edge, and any factor that the edges' features have given it."""
    relations = graph.relations
    assert relations is not None
    return relations.shares if graph.weight is None else relations.shares * take_rows(graph.weight, relations.entries)


class RelationHop(nn.Module):
    """``y_i = Σ_r [mean_{j ∈ N_r(i)} x_j, log(1 + |N_r(i)|)] Θ_r``, as in R-GCN (Schlichtkrull et al., 2018).

    Args:
        relations: Their number.
        root: Whether to divide a sum by the root of its size, as GCN does, and not by its size.
    """

    def __init__(self, relations: int, width: int, *, root: bool = False) -> None:
        super().__init__()
        self._root = root
        bound = 1 / math.sqrt(width)
        self.weight = nn.Parameter(torch.empty(2 * relations, width, width).uniform_(-bound, bound))
        self.by_degree = nn.Parameter(torch.empty(2 * relations, width).uniform_(-bound, bound))

    def forward(self, graph: LocalGraph, x: Tensor) -> Tensor:
        """From (nodes, width) to as many rows as the graph has."""
        y = x.new_zeros(graph.csr.rows, x.shape[1])
        for side, sent in _sides(graph, x):
            assert side.relations is not None
            y = add_rows(y, side.relations.nodes, self._by_group(side, sent))
        return y

    def _by_group(self, graph: LocalGraph, x: Tensor) -> Tensor:
        relations = graph.relations
        assert relations is not None
        weights = _term_weights(graph)
        means = weighted_sum(replace(graph, csr=relations.csr), weights, x)
        means = means * relations.degrees.sqrt()[:, None] if self._root else means
        # A batch may hold only a share of a group's edges.
        held = add_rows(weights.new_zeros(len(means)), relations.csr.entry_rows(), weights)
        counts = DEGREE_SCALE * held * relations.degrees.log1p()
        sizes = relations.sizes + [0] * (len(self.weight) - len(relations.sizes))
        kinds = zip(means.split(sizes), counts.split(sizes), self.weight, self.by_degree, strict=True)
        # Without any kind, the result must still depend on x: the other workers wait for its gradient.
        return torch.cat([means[:0], *(torch.addr(mean @ theta, count, b) for mean, count, theta, b in kinds)])


def _sides(graph: LocalGraph, x: Tensor) -> Iterator[tuple[LocalGraph, Tensor]]:
    yield graph, extended(graph.halo, x)
    if graph.boundary:
        yield graph.boundary, graph.boundary.extend(x)


def mean_along(graph: LocalGraph, kind: int, x: Tensor) -> Tensor:
    """The mean of x over each node's edges of one kind; zero for a node that has none."""
    y = x.new_zeros(graph.csr.rows, x.shape[1])
    for side, sent in _sides(graph, x):
        assert side.relations is not None
        groups, csr, terms = side.relations.of_kind(kind)
        weights = side.relations.shares[terms]
        weights = weights if side.weight is None else weights * take_rows(side.weight, side.relations.entries[terms])
        y = add_rows(y, side.relations.nodes[groups], weighted_sum(replace(side, csr=csr), weights, sent))
    return y


class RelationDiffusion(nn.Module):
    """The implicit layer with ``W_ij = Σ_r w_r / |N_r(i)|`` over the relations r that lead from j to i.

    Each group of channels has its own learned w, and so follows the metapaths that suit it.

    Args:
        layers: The implicit layer of each group.
    """

    def __init__(self, relations: int, layers: Sequence[ImplicitDiffusion]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.log_weights = nn.Parameter(torch.randn(len(layers), 2 * relations) / (2 * GAIN))

    def weights(self) -> Tensor:
        """(groups, 2 · relations)."""
        return (GAIN * self.log_weights).clamp(-10, 10).exp()

    def mus(self) -> Tensor:
        """(groups,)."""
        return torch.cat([layer.current_mu() for layer in self.layers if isinstance(layer, ImplicitDiffusion)])

    def forward(self, graph: LocalGraph, x: Tensor, mus: Sequence[float]) -> Tensor:
        """``mus`` are those of ``self.mus``, once they have been read from the device."""
        parts = x.chunk(len(self.layers), 1)
        return torch.cat([self._solver(k, graph, part, mus[k])(part) for k, part in enumerate(parts)], 1)

    def _solver(self, group: int, graph: LocalGraph, x: Tensor, mu: float) -> Callable[[Tensor], Tensor]:
        layer = self.layers[group]
        assert isinstance(layer, ImplicitDiffusion)
        factors = self.weights()[group]
        inner = _weighed(graph, factors)
        cut = graph.boundary and _weighed(graph.boundary, factors)
        degree = inner.degree + cut.degree if cut else inner.degree
        weighed = replace(inner, degree=degree, symmetric=False, layout=None, boundary=cut)
        # With the random-walk Laplacian, the gap follows from μ alone.
        return layer.solver_for(x, weighed, gaps=[mu / (1 + mu)] if layer.laplacian == "random_walk" else None)


def _weighed(graph: Graph, factors: Tensor) -> Graph:
    relations = graph.relations
    assert relations is not None
    terms = _term_weights(graph) * take_rows(factors, relations.kinds)
    weight = add_rows(terms.new_zeros(graph.csr.entries), relations.entries, terms)
    degree = add_rows(terms.new_zeros(graph.csr.rows), graph.csr.entry_rows(), weight)
    return replace(graph, weight=weight, degree=degree)
