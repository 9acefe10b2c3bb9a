"""The Laplacians ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``. Each is a function that gives W and χ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dist_dignn.nn.scores import edge_scores
from dist_dignn.parallel import LocalGraph

if TYPE_CHECKING:
    from dist_dignn.nn.implicit import ImplicitDiffusion


@dataclass(frozen=True)
class Geometry:
    weight: Tensor | None
    """W_ij for each entry of the graph; ``None`` means all ones."""
    chi: Tensor
    scale: Tensor | None = None
    """If given, the layer diffuses ``x / scale`` and multiplies the result by ``scale``."""


def unnormalized(layer: "ImplicitDiffusion", graph: LocalGraph, x: Tensor) -> Geometry:
    return Geometry(graph.weight, torch.ones_like(graph.degree))


def random_walk(layer: "ImplicitDiffusion", graph: LocalGraph, x: Tensor) -> Geometry:
    return Geometry(graph.weight, graph.degree)


def normalized(layer: "ImplicitDiffusion", graph: LocalGraph, x: Tensor) -> Geometry:
    """Equation 36, which is ``D^½ Δ_rw D^-½``."""
    return Geometry(graph.weight, graph.degree, scale=torch.where(graph.degree > 0, graph.degree, 1).sqrt())


def neural(layer: "ImplicitDiffusion", graph: LocalGraph, x: Tensor) -> Geometry:
    """Equations 8 to 11."""
    projected = layer.theta_chi(x)
    with torch.no_grad():
        # Projecting the halo here is cheaper than receiving both of its projections.
        halo = graph.halo.receive(x)
        halo_p, halo_q = layer.theta_phi(layer.theta_chi(halo)), layer.theta_varphi(halo)
    scores = edge_scores(graph, layer.theta_phi(projected), layer.theta_varphi(x), halo_p, halo_q)
    return Geometry(scores if graph.weight is None else graph.weight * scores, neural_chi(graph.degree, projected))


def neural_chi(degree: Tensor, projected: Tensor) -> Tensor:
    return degree * projected.norm(dim=1).tanh()


LAPLACIANS: dict[str, Callable[["ImplicitDiffusion", LocalGraph, Tensor], Geometry]] = {
    laplacian.__name__: laplacian for laplacian in (neural, random_walk, normalized, unnormalized)
}
