"""What follows a model's blocks."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.norm import BatchNorm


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


class WithHead(Stack):
    """The blocks of ``body``, with another head."""

    def __init__(self, body: Stack, head: nn.Module) -> None:
        super().__init__()
        body.head = nn.Identity()
        self.body = body
        self.head = head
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
