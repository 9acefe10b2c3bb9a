"""Any model's exact output on a large graph, in bounded memory.

A plain pass holds about six matrices of nodes × width at once. This one holds one, which each block overwrites: what
acts on single nodes goes through it in chunks of rows, and what mixes single channels over the edges in chunks of
columns. A block that needs its input again holds a second one.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.stack import WHOLE, Mixer, Stack, Tiling
from dist_dignn.nn.norm import BatchNorm

MATRICES_AT_ONCE = 6
CHUNKS_AT_ONCE = 8
"""As many, and the freed ones that the allocator keeps."""
MIN_COLUMNS = 8


class Piece(NamedTuple):
    rows: slice | Tensor
    outputs: Tensor
    embedding: Tensor | None


class ChunkSizes(NamedTuple):
    rows: int
    columns: int
    """At a time."""
    peak_bytes: int


def plan_evaluation(model: Stack, most_rows: int, itemsize: int, budget: int) -> ChunkSizes | None:
    """Nothing if a plain pass fits the budget. The chunks get what the held matrices leave, and at least a quarter."""
    matrix = most_rows * model.width * itemsize
    if MATRICES_AT_ONCE * matrix <= budget:
        return None
    held = matrix * (1 + any(block.skip for block in model.blocks()))
    elements = max(budget - held, budget // 4) // (CHUNKS_AT_ONCE * itemsize)
    columns = max(MIN_COLUMNS, 2 ** (elements // most_rows).bit_length() // 2)
    working = CHUNKS_AT_ONCE * itemsize * most_rows * min(columns, model.width)
    return ChunkSizes(max(1, elements // (2 * max(model.width, model.outputs))), columns, held + working)


class _Uncalibrated(Exception):
    """A chunk has come to a BatchNorm that lacks its statistics. This carries the norm and the chunk's sums."""


def _stop_if_uncalibrated(norm: Any, inputs: tuple[Tensor, Batch]) -> None:
    if not norm.frozen:
        raise _Uncalibrated(norm, norm.local_sums(*inputs))


@dataclass(frozen=True, eq=False)
class _Chunked(Tiling):
    plan: ChunkSizes
    shape: tuple[int, int]
    norms: list[BatchNorm]

    def chunks(self) -> tuple[list[slice], list[slice]]:
        return _cut(self.shape[0], self.plan.rows), _cut(self.shape[1], self.plan.columns)

    def expendable(self, x: Tensor) -> Tensor:
        return x.clone()

    def each_chunk(
        self, function: Callable[..., Tensor], batch: Batch, *matrices: Any
    ) -> Iterator[tuple[slice, Tensor]]:
        """Each BatchNorm on the way takes a pass of its own first, which ends there and must overwrite nothing."""
        with ExitStack() as hooks:
            for norm in self.norms:
                hooks.enter_context(norm.register_forward_pre_hook(_stop_if_uncalibrated))
            while True:
                waiting = None
                sums = 0
                for rows in _cut(len(batch.ids), self.plan.rows):
                    chunks = [None if matrix is None else matrix[rows] for matrix in matrices]
                    if torch.is_tensor(chunks[0]) and not all(norm.frozen for norm in self.norms):
                        chunks[0] = self.expendable(chunks[0])
                    try:
                        yield rows, WHOLE.by_rows(function, batch.row_chunk(rows), *chunks)
                    except _Uncalibrated as stop:
                        waiting = stop.args[0]
                        sums = sums + stop.args[1]
                if waiting is None:
                    return
                waiting.store_statistics(batch.group.sum(torch.as_tensor(sums)))
                waiting.frozen = True

    def by_rows(self, function: Callable[..., Tensor], batch: Batch, *matrices: Any) -> Tensor:
        out = matrices[0]
        for rows, chunk in self.each_chunk(function, batch, *matrices):
            if out is None or out.shape[1] != chunk.shape[1]:
                out = chunk.new_empty(len(batch.ids), chunk.shape[1])
            out[rows] = chunk
        return out

    def by_columns(self, function: Mixer, x: Tensor) -> Tensor:
        for columns in _cut(x.shape[1], self.plan.columns):
            x[:, columns] = function(x[:, columns].contiguous())
        return x


def _cut(length: int, step: int) -> list[slice]:
    """A worker without rows still has a chunk, since it must join in each BatchNorm's statistics."""
    return [slice(first, first + step) for first in range(0, max(length, 1), step)]


@torch.no_grad()
def infer(model: Stack, batch: Batch, budget: int, most_rows: int, *, embeddings: bool = False) -> Iterator[Piece]:
    """The network's outputs for chunks of ``batch``.

    Args:
        budget: The working memory, in bytes.
        most_rows: The most nodes, halo included, on any worker.
        embeddings: Whether each piece must have them. Asking changes no bit of the outputs.
    """
    plan = plan_evaluation(model.eval(), most_rows, batch.dtype.itemsize, budget)
    unfrozen = [norm for norm in model.norms() if not norm.frozen]
    tiling = _Chunked(plan, (len(batch.ids), model.width), unfrozen) if plan else WHOLE
    try:
        yield from _pieces(model, batch, tiling, embeddings)
    finally:
        for norm in unfrozen:
            norm.frozen = False


def _pieces(model: Stack, batch: Batch, tiling: Tiling, embeddings: bool) -> Iterator[Piece]:
    scored = model.head_rows(batch)
    z = None
    if not model.input_layers() and (folded := model.folded_head()):
        *earlier, last = model.blocks()
        assert last.mixer and last.channelwise and not (last.before or last.after)
        x = model.represent(batch, tiling, earlier)
        mix = last.mixer(x, batch, tiling)
        chunks = tiling.each_chunk(lambda y, batch: y + folded[1], scored, tiling.by_columns(mix, x @ folded[0]))
        z = tiling.by_columns(mix, x) if embeddings else None
        del x, mix
    else:
        chunks = tiling.each_chunk(model.classify, scored, z := model.represent(batch, tiling))
    for rows, outputs in chunks:
        yield Piece(
            scored.rows[rows] if isinstance(scored.rows, Tensor) else rows, outputs, None if z is None else z[rows]
        )
