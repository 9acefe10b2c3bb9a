"""The Laplacians ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``. Each is a function that gives W and χ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import torch
from torch import Tensor, nn

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.kernels import Csr
from dist_dignn.nn.ops.scores import edge_scores


class Thetas(Protocol):
    """The parameters of the neural Laplacian."""

    theta_chi: nn.Linear
    theta_phi: nn.Linear
    theta_varphi: nn.Linear


@dataclass(frozen=True)
class Geometry:
    weight: Tensor | None
    """W_ij for each entry of the graph; ``None`` means all ones."""
    chi: Tensor
    scale: Tensor | None = None
    """If given, the layer diffuses ``x / scale`` and multiplies the result by ``scale``."""
    boundary_scores: Tensor | None = None
    """W_ij / A_ij on the graph's boundary; ``None`` means all ones."""


def unnormalized(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    return Geometry(graph.weight, torch.ones_like(graph.degree))


def random_walk(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    return Geometry(graph.weight, graph.degree)


def normalized(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """Equation 36, which is ``D^½ Δ_rw D^-½``."""
    return Geometry(graph.weight, graph.degree, scale=torch.where(graph.degree > 0, graph.degree, 1).sqrt())


def neural(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """Equations 8 to 11."""
    projected = thetas.theta_chi(x)
    p = thetas.theta_phi(projected)
    q = thetas.theta_varphi(x)
    cut = graph.boundary
    # Projecting the halo here is cheaper than receiving both of its projections.
    scores = edge_scores(graph, p, q, *_projections(thetas, graph.halo.receive(x.detach())))
    return Geometry(
        scores if graph.weight is None else graph.weight * scores,
        neural_chi(graph.degree, projected),
        boundary_scores=None if cut is None else edge_scores(cut, p, q, *_projections(thetas, cut.extend(x)[len(x) :])),
    )


@torch.no_grad()
def _projections(thetas: Thetas, x: Tensor) -> tuple[Tensor, Tensor]:
    return thetas.theta_phi(thetas.theta_chi(x)), thetas.theta_varphi(x)


def neural_in_chunks(thetas: Thetas, graph: LocalGraph, x: Tensor, rows: list[slice], columns: list[slice]) -> Geometry:
    """``neural`` without gradients, in bounded memory. Dot products and squared distances add up over the columns."""
    chi = torch.cat([neural_chi(graph.degree[chunk], thetas.theta_chi(x[chunk])) for chunk in rows])
    projections = thetas.theta_phi.weight @ thetas.theta_chi.weight, thetas.theta_varphi.weight
    # Both directions of each edge, since the pattern of one direction would have to be kept.
    measures = x.new_zeros(2, graph.csr.entries)
    for chunk in columns:
        p, q = (graph.halo.extend(x @ theta[chunk].T) for theta in projections)
        graph.kernels.measure_edges(graph.csr, p, q, measures)
        del p, q
    scores = graph.kernels.edge_scores(measures)
    return Geometry(scores if graph.weight is None else scores.mul_(graph.weight), chi)


def neural_of_kinds(thetas: Thetas, graph: LocalGraph, table: Tensor, kinds: Tensor) -> Geometry:
    """``neural`` of ``table[kinds]``, for a graph without a halo, from one score for each pair of kinds."""
    count = len(table)
    projected = thetas.theta_chi(table)
    pairs = replace(graph, csr=_complete(count), weight=None, symmetric=graph.tied, halo=Halo.empty(count))
    scores = edge_scores(pairs, thetas.theta_phi(projected), thetas.theta_varphi(table), table[:0], table[:0])
    places = count * kinds.index_select(0, graph.csr.entry_rows()) + kinds.index_select(0, graph.csr.columns)
    scores = scores.index_select(0, places)
    chi_per_degree = neural_chi(table.new_ones(count), projected).index_select(0, kinds)
    return Geometry(scores if graph.weight is None else graph.weight * scores, graph.degree * chi_per_degree)


@cache
def _complete(nodes: int) -> Csr:
    return Csr.from_counts(torch.full((nodes,), nodes), torch.arange(nodes).repeat(nodes), nodes)


def neural_chi(degree: Tensor, projected: Tensor) -> Tensor:
    return degree * projected.norm(dim=1).tanh()


LAPLACIANS: dict[str, Callable[[Thetas, LocalGraph, Tensor], Geometry]] = {
    laplacian.__name__: laplacian for laplacian in (neural, random_walk, normalized, unnormalized)
}
