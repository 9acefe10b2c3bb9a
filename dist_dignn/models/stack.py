"""Every model is a stack of blocks and a head. Training and layer-wise evaluation run the same blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch, Demand
from dist_dignn.nn.edge_features import EdgeEncoder
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.numbers import NumberEncoder
from dist_dignn.nn.ops.edges import product
from dist_dignn.nn.relations import RelationDiffusion

Mixer = Callable[[Tensor], Tensor]


class Tiling:
    """How a block's work is cut up. This one takes whole matrices; ``models/layerwise.py`` has one that does not."""

    def by_rows(self, function: Callable[..., Tensor], batch: Batch, *matrices: Any) -> Tensor:
        """``function(*matrices, batch)``, which looks at no edge. It may overwrite the first matrix."""
        with batch.autocast():
            return function(*matrices, batch).to(batch.dtype)

    def each_chunk(
        self, function: Callable[..., Tensor], batch: Batch, *matrices: Any
    ) -> Iterator[tuple[slice, Tensor]]:
        """``by_rows``, for a result that need not be held whole."""
        yield slice(None), self.by_rows(function, batch, *matrices)

    def by_columns(self, function: Mixer, x: Tensor) -> Tensor:
        """``function(x)``, which treats each channel alone. It may overwrite x."""
        return function(x)

    def expendable(self, x: Tensor) -> Tensor:
        """x, or a copy if x would be overwritten."""
        return x

    def chunks(self) -> tuple[list[slice], list[slice]] | None:
        """Of the rows and of the columns."""
        return None


WHOLE = Tiling()


@dataclass(frozen=True, kw_only=True)
class Block:
    """``h ← after(mix(before(h)), h)``. Each of the three may be left out. The first block's h is ``None``.

    Attributes:
        before: ``before(h, batch)`` looks at no edge.
        mixer: ``mixer(m, batch, tiling)`` gives the function that mixes m over the edges. W may so depend on all of m.
        after: ``after(m, h, batch)`` looks at no edge. It gets h only if ``skip``.
        hops: How far ``mixer`` reaches. For a linear solve, its ``mean_steps``; infinite if it is not known.
        channelwise: Whether the mixing treats each channel alone. If not, evaluation gives it the whole matrix.
        trims: Whether ``mixer`` is one hop that takes a graph with only the first rows, and gives those.
        from_sums: ``from_sums(sums, batch)`` gives what ``before`` and ``mixer`` would, from ``A h``, or in the first
            block from ``A X``. A sampled batch has far fewer sums than inputs.
        solves: Whether ``mixer`` is a linear solve, and ``after`` takes as few rows as there are seeds.
    """

    before: Callable[[Any, Batch], Tensor] | None = None
    mixer: Callable[[Tensor, Batch, Tiling], Mixer] | None = None
    after: Callable[[Tensor, Any, Batch], Tensor] | None = None
    hops: float = 0
    channelwise: bool = True
    skip: bool = False
    trims: bool = False
    from_sums: Callable[[Tensor, Batch], Tensor] | None = None
    solves: bool = False

    def forward(self, h: Any, batch: Batch, tiling: Tiling = WHOLE) -> Tensor:
        m = self._mixed(h, batch, tiling)
        if self.after is None:
            return m
        rest = self.rest_of(batch)
        h = h if self.skip else None
        return tiling.by_rows(self.after, rest, m, h if h is None or rest is batch else h[: len(m)])

    def rest_of(self, batch: Batch) -> Batch:
        """The nodes that the block gives rows for."""
        if batch.feature_sums is not None:
            return replace(batch, feature_sums=None)  # They have stood for the first block's hop.
        return batch.inner if batch.inner and self.mixer else batch

    def _mixed(self, h: Any, batch: Batch, tiling: Tiling) -> Tensor:
        if self.from_sums and batch.feature_sums is not None:
            return tiling.by_rows(self.from_sums, batch, batch.feature_sums)
        if self.from_sums and batch.inner and h is not None:
            return tiling.by_rows(self.from_sums, batch.inner, product(batch.graph, h))
        m = tiling.expendable(h) if self.skip else h
        if self.before:
            m = tiling.by_rows(self.before, batch, m)
        if self.mixer is None:
            return m
        mix = self.mixer(m, batch, tiling)
        return tiling.by_columns(mix, m) if self.channelwise else mix(m)


class Stack(nn.Module):
    """A network: input layers, blocks and a head. A model subclasses it, and implements ``blocks``.

    Attributes:
        width: The columns of the embedding, which the last block gives.
        outputs: The columns of the head's result.
        head: Called as ``head(z, batch)``, from (rows, width) to (rows, outputs).
        number_encoder: With the other ``input_layers``, what adds columns to the features.
    """

    width: int
    outputs: int
    head: nn.Module
    number_encoder: NumberEncoder | None
    edge_encoder: EdgeEncoder | None
    relation_inputs: nn.Module | None
    neighbor_inputs: nn.Module | None

    def __init__(self) -> None:
        super().__init__()
        self.number_encoder = None
        self.edge_encoder = None
        self.relation_inputs = None
        self.neighbor_inputs = None

    def blocks(self) -> list[Block]:
        """What leads from the features to the embedding."""
        raise NotImplementedError

    def start_from(self, shares: Tensor) -> None:
        """Called before training, with each class's share of the training labels, if there is one class each."""

    def penalty(self) -> Tensor | float:
        """It is added to the loss."""
        return 0.0

    def forward(self, batch: Batch) -> Tensor:
        """(examples, outputs): logits, or standardized regression targets."""
        if batch.graph.boundary:
            batch.graph.boundary.rewind()
        return WHOLE.by_rows(self.classify, self.head_rows(batch), self.represent(batch))

    def reach(self) -> float:
        """In hops."""
        hopping = [layer for layer in (self.relation_inputs, self.neighbor_inputs) if layer is not None]
        return sum(block.hops for block in self.blocks()) + len(hopping)

    def demand(self) -> Demand:
        """What a sampled batch must hold for this network. Input layers read all of it."""
        blocks = self.blocks()
        mixing = [block for block in blocks if block.mixer or block.hops]
        ends_in_solve = bool(blocks) and blocks[-1].solves
        if self.input_layers() or not blocks:
            return Demand(ends_in_solve=ends_in_solve)
        layers = len(mixing) if all(block.trims for block in mixing) else None
        return Demand(layers, blocks[0].from_sums is not None, ends_in_solve)

    def represent(self, batch: Batch, tiling: Tiling = WHOLE, blocks: list[Block] | None = None) -> Tensor:
        """The embedding of each row that is scored; or, given ``blocks``, their output."""
        h: Any = None
        for layer in self.input_layers():
            batch = layer(batch)
        for block in blocks or self.blocks():
            h = block.forward(h, batch, tiling)
            batch = block.rest_of(batch)
        return h if batch.outputs is None else h[: batch.outputs]

    def input_layers(self) -> list[nn.Module]:
        layers = self.number_encoder, self.edge_encoder, self.relation_inputs, self.neighbor_inputs
        return [layer for layer in layers if layer is not None]

    def head_rows(self, batch: Batch) -> Batch:
        """What the embedding's rows stand for."""
        return batch

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        """The outputs for those embeddings. It looks at no edge."""
        return self.head(z, batch)

    def folded_head(self) -> tuple[Tensor, Tensor] | None:
        """The head as ``z @ matrix + bias``, if evaluation should apply the matrix before the last block's mixing."""
        return None

    def ranges(self) -> list[list[float]]:
        """Each block's, in hops, if the model has several."""
        return []

    def relation_weights(self) -> Tensor | None:
        """(diffusions, 2 · relations), what each has learned for each direction of a relation."""
        layers = [layer.weights() for layer in self.modules() if isinstance(layer, RelationDiffusion)]
        return torch.cat(layers).detach() if layers else None

    def solves_ended(self) -> bool:
        """Called after backward. If not, the pass is repeated: see ``IterationLog``."""
        return True

    def constrain(self) -> None:
        """Called after each step of the optimizer."""

    def norms(self) -> list[BatchNorm]:
        return [norm for norm in self.modules() if isinstance(norm, BatchNorm)]
