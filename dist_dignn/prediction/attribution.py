"""Each input's share of one node's score, by integrated gradients from typical inputs to the real ones.

The shares add up to the difference of the two scores. Through an implicit layer, a gradient is one adjoint solve,
which reaches every node at any distance. For a linear model the shares are exact, and else up to the quadrature.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from dist_dignn.loaders.batch import Batch, SparseRows
from dist_dignn.models.stack import Stack
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.nn.ops.edges import product
from dist_dignn.stages.stage import Stage, View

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
    change: float
    """The score, less that of typical inputs."""

    def __add__(self, other: "Attribution") -> "Attribution":
        shares = {name: share + other.shares[name] for name, share in self.shares.items()}
        return Attribution(shares, self.entries + other.entries, self.change + other.change)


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


class IntegrationPath:
    """The straight line from typical inputs to the real ones. Typical is the median, or zero if sparse or a label.

    Args:
        aggregated: Whether the model reads ``A X``.
    """

    def __init__(self, model: Stack, batch: Batch, *, aggregated: bool) -> None:
        self._batch = batch
        self._aggregated = aggregated
        x = batch.features
        graph = batch.graph
        zero = graph.degree.new_zeros(())
        ends = {"features": (zero, x.values) if isinstance(x, SparseRows) else (_typical(x), x)}
        self._tables = {name: part.table.detach() for name, part in sharded_embeddings(model).items()}
        if self._tables:
            ends["table"] = zero, torch.cat(list(self._tables.values()), 1)
        if batch.labels:
            known = batch.labels.known.to(batch.dtype)
            ends["labels"] = zero, known if batch.labels.weights is None else known * batch.labels.weights
        if batch.edge_rows and graph.edge_attr is not None:
            ends["edge_rows"] = _typical(batch.edge_rows.features), batch.edge_rows.features
            presence = _typical_presence(batch.edge_rows.groups, batch.edge_rows.features.dtype)
            ends["presence"] = presence, torch.ones_like(presence)
            ends["edge_attr"] = _typical(graph.edge_attr), graph.edge_attr
        self.ends = ends

    def at(self, way: float) -> dict[str, Tensor]:
        return {name: torch.lerp(*ends, way).requires_grad_() for name, ends in self.ends.items()}

    def gates(self) -> Tensor:
        """A factor of 1 on each entry of A, whose gradient is what that entry adds."""
        graph = self._batch.graph
        return graph.degree.new_ones(graph.csr.entries).requires_grad_()

    def batch(self, inputs: dict[str, Tensor], gates: Tensor | None = None) -> Batch:
        batch = self._batch
        x = batch.features
        weight = batch.graph.weight
        if gates is not None:
            weight = gates if weight is None else gates * weight
        features = replace(x, values=inputs["features"]) if isinstance(x, SparseRows) else inputs["features"]
        graph = replace(batch.graph, weight=weight, edge_attr=inputs.get("edge_attr"))
        rows = batch.edge_rows and replace(batch.edge_rows, features=inputs["edge_rows"], presence=inputs["presence"])
        labels = batch.labels and replace(batch.labels, weights=inputs["labels"])
        varied = replace(batch, graph=graph, features=features, labels=labels, edge_rows=rows)
        return with_sums(varied) if self._aggregated else varied

    def embeddings(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        widths = [table.shape[1] for table in self._tables.values()]
        return dict(zip(self._tables, inputs["table"].split(widths, 1), strict=True)) if widths else {}

    def shares(self, slopes: Iterable[Tensor]) -> dict[str, np.ndarray]:
        """From the mean gradient of each input along the way."""
        each = zip(self.ends.items(), slopes, strict=True)
        return {name: (slope * (end - start)).numpy() for (name, (start, end)), slope in each}


def _gradients(output: Tensor, inputs: list[Tensor]) -> tuple[Tensor, ...]:
    output = output + 0 * inputs[0].sum()  # It may depend on none of them.
    return torch.autograd.grad(output, inputs, materialize_grads=True)


@torch.enable_grad()
def attribute(
    model: Stack, path: IntegrationPath, score_of: Callable[[Tensor], Tensor], prepare: Callable[[Batch], Batch]
) -> Attribution:
    """The network's part.

    Args:
        score_of: From the network's outputs to the one number that is explained.
        prepare: Runs the input stages on a batch.
    """

    def score(inputs: dict[str, Tensor], gates: Tensor | None = None) -> Tensor:
        return score_of(functional_call(model, path.embeddings(inputs), prepare(path.batch(inputs, gates))))

    def integrate(points: int) -> dict[str, np.ndarray]:
        slopes = [torch.zeros_like(real) for _, real in path.ends.values()]
        for point, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
            inputs = path.at((point + 1) / 2)
            for total, gradient in zip(slopes, _gradients(score(inputs), [*inputs.values()]), strict=True):
                total.add_(gradient, alpha=weight / 2)
        return path.shares(slopes)

    gates = path.gates()
    real = score(path.at(1), gates)
    (entries,) = _gradients(real, [gates])
    change = real.item() - score(path.at(0)).item()
    for points in POINTS:
        found = integrate(points)
        if math.isclose(sum(share.sum() for share in found.values()), change, rel_tol=TOLERANCE):
            break
    return Attribution(found, entries.numpy(), change)


@torch.enable_grad()
def attribute_stage(
    stage: Stage,
    path: IntegrationPath,
    view_of: Callable[[Batch], View],
    row: int,
    score_of: Callable[[Tensor], Tensor],
) -> tuple[Attribution, Tensor] | None:
    """A stage's part, and its typical scores; or nothing, if the stage cannot tell. See ``Stage.linearized``."""
    inputs = path.at(1)
    gates = path.gates()
    found = stage.linearized(view_of(path.batch(inputs, gates)), view_of(path.batch(path.at(0))), row, score_of)
    if found is None:
        return None
    linear, typical = found
    entries, *slopes = _gradients(linear, [gates, *inputs.values()])
    shares = path.shares(slopes)
    return Attribution(shares, entries.numpy(), float(sum(share.sum() for share in shares.values()))), typical
