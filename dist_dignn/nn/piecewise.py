"""A model's exact output on a large graph; for DIGNN, in bounded memory.

A plain pass holds about six matrices of nodes × width at once. This one holds one, which each stage overwrites: what
acts on single nodes goes through it in stretches of rows, and the implicit layer, which acts on single channels, in
bands of columns. Beyond that matrix and three numbers an edge, it stays within its budget. The contrast head needs
X̃ beside Z, and so a second matrix.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dist_dignn.nn.base import Network
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.heads import Reheaded
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.laplacians import LAPLACIANS, Geometry, neural_chi
from dist_dignn.nn.models import Dignn
from dist_dignn.nn.norm import GlobalBatchNorm
from dist_dignn.parallel import LocalGraph

MATRICES_AT_ONCE = 6
NARROWEST_BAND = 8


class Piece(NamedTuple):
    rows: slice | Tensor
    outputs: Tensor
    embedding: Tensor | None


@torch.no_grad()
def infer(model: Network, batch: Batch, budget: int, most_rows: int, *, embeddings: bool = False) -> Iterator[Piece]:
    """The outputs of stretches of ``batch``. ``most_rows`` is the most nodes, halo included, on any worker.

    Unless ``embeddings`` are asked for, a piece may lack them. Asking changes no bit of the outputs.
    """
    path = model.linear_path()
    for piece in _pieces(model.eval(), batch, budget, most_rows, embeddings):
        yield piece if path is None else piece._replace(outputs=path(piece.outputs, piece.rows))


def _pieces(model: Network, batch: Batch, budget: int, most_rows: int, embeddings: bool) -> Iterator[Piece]:
    width, dtype = model.width, batch.graph.degree.dtype
    elements = budget // (MATRICES_AT_ONCE * dtype.itemsize)
    fits = most_rows * width <= elements or batch.members is not None
    folded = model.folded_head() if isinstance(model, Dignn) else None
    if not isinstance(model, Dignn) or (fits and folded is None):
        z = model.represent(batch)
        firsts = batch.firsts if isinstance(model, Reheaded) and model.pooled else None
        yield Piece(slice(None) if firsts is None else firsts, model.classify_rows(z, batch), z)
        return

    if fits and folded is not None:
        x = model.embed_rows(batch, None if model.adjacency is None else model.adjacency(batch))
        geometry = LAPLACIANS[model.diffusion.laplacian](model.diffusion, batch.graph, x)
        outputs = model.diffusion._diffuse(x @ folded[0], batch.graph, geometry) + folded[1]
        yield Piece(slice(None), outputs, model.diffusion._diffuse(x, batch.graph, geometry) if embeddings else None)
        return

    step = max(1, elements // (2 * max(width, model.outputs)))
    stretches = [slice(first, first + step) for first in range(0, len(batch.ids), step)]
    columns = max(NARROWEST_BAND, 2 ** (elements // most_rows).bit_length() // 2)
    bands = [slice(first, first + columns) for first in range(0, width, columns)]

    x = batch.graph.degree.new_empty(len(batch.ids), width)
    if (adjacency := model.adjacency) is not None:
        for band in bands:
            x[:, band] = adjacency.band(batch, band)

    def embed(rows: slice) -> Tensor:
        return model.embed_rows(batch.stretch(rows), None if adjacency is None else x[rows])

    def classify(rows: slice) -> Tensor:
        return model.classify_rows(x[rows], batch.stretch(rows))

    norms = [norm for norm in model.norms() if not norm.frozen]
    try:
        for norm in norms:
            norm.frozen = True
        for norm in norms:
            if norm is not model.head_norm:
                _calibrate(norm, embed, stretches, batch)
        for rows in stretches:
            x[rows] = embed(rows)
        geometry = _geometry(model.diffusion, x, batch.graph, stretches, bands)
        before = x[:, :0] if model.contrast is None else x.clone()
        narrow, wide = x[:, :0] if folded is None else x @ folded[0], embeddings or folded is None
        for matrix in (narrow, x) if wide else (narrow,):
            for band in (band for band in bands if band.start < matrix.shape[1]):
                matrix[:, band] = model.diffusion._diffuse(matrix[:, band], batch.graph, geometry)
        if model.contrast is not None:
            for rows in stretches:
                x[rows] = model.contrast(x[rows], before[rows])
        del geometry, before
        if model.head_norm is not None and model.head_norm in norms:
            _calibrate(model.head_norm, classify, stretches, batch)
        for rows in stretches:
            outputs = classify(rows) if folded is None else narrow[rows] + folded[1]
            yield Piece(rows, outputs, x[rows] if wide else None)
    finally:
        for norm in norms:
            norm.frozen = False


def _calibrate(norm: GlobalBatchNorm, stage: Callable[[slice], Tensor], stretches: list[slice], batch: Batch) -> None:
    """Store in ``norm`` the statistics of all that ``stage`` feeds it. The norms before it are calibrated already."""
    sums = norm.mean.new_zeros(3, len(norm.mean), dtype=torch.float64)

    def observe(_: object, inputs: tuple[Tensor, Batch]) -> None:
        sums.add_(norm.local_sums(*inputs))

    with norm.register_forward_pre_hook(observe):
        for rows in stretches:
            stage(rows)
    norm.statistics(batch.group.sum(sums))


def _geometry(
    layer: ImplicitDiffusion, x: Tensor, graph: LocalGraph, stretches: list[slice], bands: list[slice]
) -> Geometry:
    """The layer's Laplacian. Dot products and squared distances are sums over channels, so bands add up to them."""
    if layer.laplacian != "neural":
        return LAPLACIANS[layer.laplacian](layer, graph, x)
    chi = torch.empty_like(graph.degree)
    for rows in stretches:
        chi[rows] = neural_chi(graph.degree[rows], layer.theta_chi(x[rows]))
    projections = layer.theta_phi.weight @ layer.theta_chi.weight, layer.theta_varphi.weight
    # Both directions of each edge, since the pattern of one direction would have to be kept.
    measures = x.new_zeros(2, graph.csr.entries)
    for band in bands:
        p, q = (graph.halo.extend(x @ theta[band].T) for theta in projections)
        graph.kernels.measure_edges(graph.csr, p, q, measures)
        del p, q
    scores = graph.kernels.edge_scores(measures)
    return Geometry(scores if graph.weight is None else scores.mul_(graph.weight), chi)
