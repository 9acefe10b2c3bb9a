"""Heads, or decoders: what turns the embedding of a node or a graph into outputs. ``pair_head.py`` has a pair's."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.ops.propagation import average


def dense_layers(width: int, layers: int, activation: Callable[..., nn.Module]) -> nn.Sequential:
    return nn.Sequential(*(part for _ in range(layers) for part in (nn.Linear(width, width), activation(inplace=True))))


class LinearHead(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = NodeDropout(dropout, "head")
        self.linear = nn.Linear(width, outputs)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return self.linear(self.dropout(z, batch))


class ResidualHead(nn.Module):
    """The four-layer MLP of the DIGNN paper's PPI model."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.batch_norms = nn.ModuleList(BatchNorm(width) for _ in self.linears)
        self.dropouts = nn.ModuleList(NodeDropout(dropout, f"residual {k}") for k in range(len(self.linears)))
        self.last = nn.Linear(width, outputs)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        for linear, norm, dropout in zip(self.linears, self.batch_norms, self.dropouts, strict=True):
            z = z + dropout(norm(F.elu(linear(z)), batch), batch)
        return self.last(z)


class DeepHead(nn.Module):
    def __init__(self, width: int, outputs: int, layers: int, activation: type[nn.Module], dropout: float) -> None:
        super().__init__()
        self.layers = dense_layers(width, layers, activation)
        self.last = LinearHead(width, outputs, dropout)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return self.last(self.layers(z), batch)


class Contrast(nn.Module):
    """``relu(Linear(Z) + Linear(Z − X))``, for an X that tells how a node stands out from its neighbors.

    In DIGNN, X is the implicit layer's input, and the difference is ``−ΔZ/μ``.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.level = nn.Linear(width, width)
        self.difference = nn.Linear(width, width, bias=False)

    def forward(self, z: Tensor, x: Tensor, batch: Batch) -> Tensor:
        z = z[: batch.outputs]
        x = x[: batch.outputs]
        return (self.level(z) + self.difference(z - x)).relu_()


class Wrapped(Stack):
    """A network that has the blocks of ``body``."""

    def __init__(self, body: Stack) -> None:
        super().__init__()
        self.body = body
        self.width = body.width

    def blocks(self) -> list[Block]:
        return self.body.blocks()

    def penalty(self) -> Tensor | float:
        return self.body.penalty()

    def ranges(self) -> list[list[float]]:
        return self.body.ranges()

    def solves_ended(self) -> bool:
        return self.body.solves_ended()

    def constrain(self) -> None:
        self.body.constrain()


class WithHead(Wrapped):
    """``body`` with another head."""

    def __init__(self, body: Stack, head: nn.Module) -> None:
        super().__init__(body)
        body.head = nn.Identity()
        self.head = head


class WithContrast(WithHead):
    """The contrast head for any backbone: X is the mean of the neighbors' embeddings, so ``Z − X`` is ``ΔZ``."""

    def __init__(self, body: Stack, outputs: int, dropout: float) -> None:
        super().__init__(body, LinearHead(body.width, outputs, dropout))
        self.contrast = Contrast(body.width)

    def blocks(self) -> list[Block]:
        contrast = Block(
            mixer=lambda z, batch, tiling: partial(average, batch.graph),
            after=lambda mean, z, batch: self.contrast(z, mean, batch),
            hops=1,
            skip=True,
        )
        return [*super().blocks(), contrast]


class WithLabelCounts(Wrapped):
    """Adds an MLP of the label counts to the outputs. Before any mixing, they would carry a node's label back to it."""

    def __init__(self, body: Stack, counts: int, hidden: int, outputs: int) -> None:
        super().__init__(body)
        self.from_counts = nn.Sequential(nn.Linear(counts, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        assert batch.labels is not None and batch.labels.counts is not None
        return self.body.classify(z, batch) + self.from_counts(batch.labels.counts[: len(z)])
