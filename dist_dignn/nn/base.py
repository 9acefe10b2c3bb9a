"""What the trainer asks of a model."""

import torch
from torch import Tensor, nn

from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.nn.nonlinear import IterationLog
from dist_dignn.nn.norm import GlobalBatchNorm


class LinearPath(nn.Module):
    """Each node's logits by ridge regression. They are solved for, not trained, and count only in evaluation."""

    table: Tensor

    def __init__(self, rows: int, outputs: int, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("table", torch.zeros(rows, outputs))

    def forward(self, outputs: Tensor, rows: slice | Tensor) -> Tensor:
        return outputs.lerp(self.table[rows], self.share)


class Network(nn.Module):
    width: int
    """Of the embedding."""
    head: nn.Module

    def forward(self, batch: Batch) -> Tensor:
        return self.classify_rows(self.represent(batch), batch)

    def represent(self, batch: Batch) -> Tensor:
        """The embedding of each row that is scored."""
        raise NotImplementedError

    def classify_rows(self, z: Tensor, batch: Batch) -> Tensor:
        """The outputs for those embeddings. It looks at no edge."""
        return self.head(z, batch)

    def linear_path(self) -> LinearPath | None:
        return next((part for part in self.children() if isinstance(part, LinearPath)), None)

    def constrain(self) -> None:
        """Called after each step of the optimizer."""

    def norms(self) -> list[GlobalBatchNorm]:
        return [norm for norm in self.modules() if isinstance(norm, GlobalBatchNorm)]

    def solves_ended(self) -> bool:
        """Called after backward. If not, the pass must be repeated: see ``IterationLog``."""
        log = self.solve_log()
        return not isinstance(log, IterationLog) or log.read()

    def solve_log(self) -> SolveLog | None:
        """That of the first implicit layer, if there is one."""
        logs = (getattr(module, "solves", None) for module in self.modules())
        return next((log for log in logs if isinstance(log, SolveLog) and log.used), None)


class LinearHead(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.linear = NodeDropout(dropout, "head"), nn.Linear(width, outputs)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return self.linear(self.dropout(z, batch))
