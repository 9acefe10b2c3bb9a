"""The model of a pair of nodes: one head on what the graph says of it, and on its ends' embeddings."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.distributed.functions import extended
from dist_dignn.kernels.indexing import take_rows
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.custom import CustomHead
from dist_dignn.models.heads import ResidualHead, WithHead
from dist_dignn.models.stack import WHOLE, Block, Stack, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.spellings import is_address


def head_rows_on(device: torch.device) -> int:
    """How many pairs the head scores at a time, outside training. On a CPU, so many stay in the cache."""
    return 2**12 if device.type == "cpu" else 2**18


class PairHead(nn.Module):
    """A three-layer MLP. Each end's embedding z is projected, and enters with the product of the two."""

    center: Tensor
    gain: Tensor

    def __init__(self, features: int, embedding: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features))
        self.register_buffer("gain", torch.ones(features))
        self.first = nn.Linear(features, hidden)
        self.rest = nn.Sequential(nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
        self.project = nn.Linear(embedding, hidden) if embedding else None
        self.ends = nn.Linear(3 * hidden, hidden, bias=False) if embedding else None
        self.decoder: CustomHead | None = None
        """A user's own, on the two projected embeddings. Its result is added to the outputs."""
        if self.ends:
            nn.init.zeros_(self.ends.weight)  # It starts from the structure alone.

    def standardize(self, mean: Tensor, spread: Tensor) -> None:
        """A feature that never varies in training is ignored, since nothing can be learned of it."""
        self.center.copy_(mean)
        self.gain.copy_(torch.where(spread > 1e-6 * mean.abs(), 1 / spread, 0))

    def standardized(self, features: Tensor) -> Tensor:
        return (features - self.center) * self.gain

    def forward(self, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """(pairs, outputs), from (pairs, features) and the two ends' projected embeddings, each (pairs, hidden)."""
        h = self.first(self.standardized(features))
        if self.ends:
            h = h + self.ends(torch.cat([first, second, first * second], 1))
        outputs = self.rest(h)
        return outputs + self.decoder(torch.stack([first, second], 1)) if self.decoder else outputs


class NoEmbeddings(Stack):
    width = 0

    def blocks(self) -> list[Block]:
        return []


class PairModel(WithHead):
    """It scores a batch's pairs. Of a batch without any, it gives the nodes' projected embeddings."""

    head: PairHead

    def __init__(self, body: Stack, config: Plan, features: int, outputs: int) -> None:
        super().__init__(body, PairHead(features, body.width, config.hidden, outputs))
        self.dropout = NodeDropout(config.dropout, "ends")
        self._features = features
        self.residual = None
        if body.width and config.head == "residual":
            self.residual = ResidualHead(body.width, body.width, config.dropout)
        if body.width and is_address(config.head):
            self.head.decoder = CustomHead(config, config.hidden, outputs)

    def _projected(self, z: Tensor, batch: Batch) -> Tensor:
        assert self.head.project is not None
        z = self.residual(z, batch) if self.residual else z
        return self.head.project(self.dropout(z, batch))

    def represent(self, batch: Batch, tiling: Tiling = WHOLE, blocks: list[Block] | None = None) -> Tensor:
        z = tiling.by_rows(self._projected, batch, super().represent(batch, tiling)) if self.width else None
        if (pairs := batch.pairs) is None:
            assert z is not None
            return z
        columns = [pairs.log_q[:, None], pairs.features]
        if z is not None:
            assert pairs.halo is not None and pairs.ends is not None
            z = extended(pairs.halo, z)
            columns += [take_rows(z, end) for end in pairs.ends]
        return torch.cat(columns, 1)

    def head_rows(self, batch: Batch) -> Batch:
        if batch.pairs is None:
            return batch
        return replace(batch, ids=torch.arange(len(x := batch.pairs.features), device=x.device), features=x)

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        if batch.pairs is None:
            return z
        if self.training:
            return self._scores(z)
        return torch.cat([self._scores(chunk) for chunk in z.split(head_rows_on(z.device))])

    def _scores(self, z: Tensor) -> Tensor:
        each = (z.shape[1] - 1 - self._features) // 2
        log_q, *inputs = z.split([1, self._features, each, each], 1)
        return self.head(*inputs) - log_q
