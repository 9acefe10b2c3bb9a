"""Each input's share of one node's score, by integrated gradients from typical inputs to the real ones.

The shares add up to the difference of the two scores. Through an implicit layer, a gradient is one adjoint solve,
which reaches every node at any distance. For a linear model the shares are exact, and else up to the quadrature.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from dist_dignn.loaders.batch import Batch, SparseRows
from dist_dignn.models.stack import Stack
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.nn.ops.edges import product

POINTS = (16, 64)
TOLERANCE = 0.01
"""The finer quadrature is taken if the shares miss the difference by more than that part of it."""


@dataclass(frozen=True, eq=False)
class Attribution:
    """In the shape of the batch's inputs."""

    shares: dict[str, np.ndarray]
    """Of those that the model has: ``features``, ``labels``, ``table``, ``edge_rows``, their ``presence``, and
    ``edge_attr``."""
    entries: np.ndarray
    """What each entry of A adds to the score, to first order."""
    score: float
    typical_score: float


def _typical(rows: Tensor) -> Tensor:
    return rows.median(0).values if len(rows) else rows


def _typical_presence(groups: Tensor, dtype: torch.dtype) -> Tensor:
    """The weights under which every node that has edges in a direction pools the median number of them.

    A graph in which no node has an edge is nothing that the model has seen. There a BatchNorm divides channels that
    were constant in training by a variance of zero, and the score is hundreds of log-odds from any real one.
    """
    counts = torch.bincount(groups)
    presence = torch.ones(len(groups), dtype=dtype)
    for direction in (0, 1):
        rows = groups % 2 == direction
        sizes = counts[direction::2]
        presence[rows] = _typical(sizes[sizes > 0]) / counts[groups[rows]].to(dtype)
    return presence[:, None]


def with_sums(batch: Batch) -> Batch:
    """``A X`` as its features."""
    x = batch.features
    return replace(batch, features=product(batch.graph, x.to_dense() if isinstance(x, SparseRows) else x))


def attribute(
    model: Stack,
    batch: Batch,
    score_of: Callable[[Tensor], Tensor],
    *,
    aggregated: bool,
    prepare: Callable[[Batch], Batch] = lambda batch: batch,
) -> Attribution:
    """A typical input is the median, and zero if it is sparse or a label.

    Args:
        score_of: From the network's outputs to the one number that is explained.
        aggregated: Whether the network reads ``A X``.
        prepare: Runs the input stages on a batch.
    """
    x = batch.features
    graph = batch.graph
    zero = batch.graph.degree.new_zeros(())
    paths = {"features": (zero, x.values) if isinstance(x, SparseRows) else (_typical(x), x)}
    tables = {name: part.table.detach() for name, part in sharded_embeddings(model).items()}
    widths = [table.shape[1] for table in tables.values()]
    if tables:
        paths["table"] = zero, torch.cat(list(tables.values()), 1)
    if batch.labels:
        known = batch.labels.known.to(batch.dtype)
        paths["labels"] = zero, known if batch.labels.weights is None else known * batch.labels.weights
    if batch.edge_rows and graph.edge_attr is not None:
        paths["edge_rows"] = _typical(batch.edge_rows.features), batch.edge_rows.features
        presence = _typical_presence(batch.edge_rows.groups, batch.edge_rows.features.dtype)
        paths["presence"] = presence, torch.ones_like(presence)
        paths["edge_attr"] = _typical(graph.edge_attr), graph.edge_attr

    def score(inputs: dict[str, Tensor], weight: Tensor | None = graph.weight) -> Tensor:
        features = replace(x, values=inputs["features"]) if isinstance(x, SparseRows) else inputs["features"]
        own = replace(graph, weight=weight, edge_attr=inputs.get("edge_attr"))
        rows = batch.edge_rows and replace(batch.edge_rows, features=inputs["edge_rows"], presence=inputs["presence"])
        labels = batch.labels and replace(batch.labels, weights=inputs["labels"])
        varied = replace(batch, graph=own, features=features, labels=labels, edge_rows=rows)
        varied = with_sums(varied) if aggregated else varied
        embeddings = dict(zip(tables, inputs["table"].split(widths, 1), strict=True)) if tables else {}
        return score_of(functional_call(model, embeddings, prepare(varied)))

    def at(way: float) -> dict[str, Tensor]:
        return {name: torch.lerp(*ends, way).requires_grad_() for name, ends in paths.items()}

    def gradients(output: Tensor, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        output = output + 0 * inputs[0].sum()  # It may depend on none of them.
        return torch.autograd.grad(output, inputs, materialize_grads=True)

    def integrate(points: int) -> dict[str, np.ndarray]:
        shares = {name: torch.zeros_like(real) for name, (_, real) in paths.items()}
        for point, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
            inputs = at((point + 1) / 2)
            for total, gradient in zip(shares.values(), gradients(score(inputs), [*inputs.values()]), strict=True):
                total.add_(gradient, alpha=weight / 2)
        return {name: (shares[name] * (end - start)).numpy() for name, (start, end) in paths.items()}

    with torch.enable_grad():
        gates = graph.degree.new_ones(graph.csr.entries).requires_grad_()
        real = score(at(1), gates if graph.weight is None else gates * graph.weight)
        (entries,) = gradients(real, [gates])
        typical = score(at(0)).item()
        for points in POINTS:
            found = integrate(points)
            if math.isclose(sum(share.sum() for share in found.values()), real.item() - typical, rel_tol=TOLERANCE):
                break
    return Attribution(found, entries.numpy(), real.item(), typical)
