"""The Laplacians ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``. Each is a function that gives W and χ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.kernels import Csr
from dist_dignn.nn.ops.scores import edge_scores

MAX_ROUNDS = 4


class Thetas(Protocol):
    """The parameters of the neural Laplacian."""

    theta_chi: nn.Linear
    theta_phi: nn.Linear
    theta_varphi: nn.Linear


@dataclass(frozen=True)
class Geometry:
    """The edge weights W and the node measure χ that define a Laplacian."""

    weight: Tensor | None
    """W_ij for each entry of the graph; ``None`` means all ones."""
    chi: Tensor
    scale: Tensor | None = None
    """If given, the layer diffuses ``x / scale`` and multiplies the result by ``scale``."""
    boundary_scores: Tensor | None = None
    """W_ij / A_ij on the graph's boundary; ``None`` means all ones."""


def unnormalized(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """``Δ = D − A``, which has W = A and χ = 1."""
    return Geometry(graph.weight, torch.ones_like(graph.degree))


def random_walk(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """``Δ = I − D⁻¹ A``, which has W = A and χ = D."""
    return Geometry(graph.weight, graph.degree)


def normalized(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """``Δ = I − D^-½ A D^-½`` (equation 36), which is computed as ``D^½ Δ_rw D^-½``."""
    return Geometry(graph.weight, graph.degree, scale=torch.where(graph.degree > 0, graph.degree, 1).sqrt())


def neural(thetas: Thetas, graph: LocalGraph, x: Tensor) -> Geometry:
    """The learned Laplacian of equations 8 to 11.

    With ``p = Θ_ϕ Θ_χ x`` and ``q = Θ_φ x``, it has ``W_ij = A_ij tanh|p_i·p_j| · tanh(1 / (‖q_i − q_j‖ + ε))`` and
    ``χ_i = D_i tanh‖Θ_χ x_i‖``.
    """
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
    """Compute ``neural`` without gradients, in bounded memory.

    Dot products and squared distances are sums over the channels, so they are accumulated one chunk at a time. Where
    those sums would be larger than x, the edges are taken in several rounds.
    """
    chi = torch.cat([neural_chi(graph.degree[chunk], thetas.theta_chi(x[chunk])) for chunk in rows])
    projections = thetas.theta_phi.weight @ thetas.theta_chi.weight, thetas.theta_varphi.weight
    # Both directions of each edge, since the pattern of one direction would have to be kept.
    csr = graph.csr
    scores = x.new_empty(csr.entries)
    rounds = max(1, math.ceil(min(2 * graph.mean_degree / x.shape[1], MAX_ROUNDS)))
    for first, last in pairwise(csr.entries * k // rounds for k in range(rounds + 1)):
        some = Csr(csr.offsets.clamp(first, last) - first, csr.columns[first:last], csr.width)
        measures = x.new_zeros(2, last - first)
        for chunk in columns:
            p, q = (graph.halo.extend(x @ theta[chunk].T) for theta in projections)
            graph.kernels.measure_edges(some, p, q, measures)
            del p, q
        scores[first:last] = graph.kernels.edge_scores(measures)
        del measures
    return Geometry(scores if graph.weight is None else scores.mul_(graph.weight), chi)


def neural_of_kinds(thetas: Thetas, graph: LocalGraph, table: Tensor, kinds: Tensor) -> Geometry:
    """Compute ``neural`` of ``table[kinds]`` from one score for each pair of kinds. The graph must have no halo."""
    count = len(table)
    projected = thetas.theta_chi(table)
    pairs = replace(graph, csr=_complete(count), weight=None, symmetric=graph.tied, halo=Halo.empty(count))
    scores = edge_scores(pairs, thetas.theta_phi(projected), thetas.theta_varphi(table), table[:0], table[:0])
    indices = count * kinds.index_select(0, graph.csr.entry_rows()) + kinds.index_select(0, graph.csr.columns)
    scores = scores.index_select(0, indices)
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
