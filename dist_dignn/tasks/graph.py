"""A label for each graph of a set. It stands at the graph's first node."""

from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.heads import DeepHead, WithHead
from dist_dignn.models.spec import ModelSpec
from dist_dignn.models.stack import Block, Stack
from dist_dignn.tasks.task import Task


def _sum_pool(batch: Batch, z: Tensor) -> Tensor:
    assert batch.graph_index is not None
    return z.new_zeros(batch.graphs, z.shape[1]).index_add(0, batch.graph_index, z)


class Pooled(WithHead):
    """The head takes the sum of each graph's embeddings."""

    def blocks(self) -> list[Block]:
        return [*super().blocks(), Block(mixer=lambda z, batch, tiling: partial(_sum_pool, batch), channelwise=False)]

    def head_rows(self, batch: Batch) -> Batch:
        return batch.per_graph()


class GraphTask(Task):
    keeps_test_curves = True
    labels_nodes = False

    def spec(self, config: Plan) -> ModelSpec:
        spec = super().spec(config)
        spec = spec.for_graphs or spec
        return replace(spec, settings=spec.settings - {"head"})

    def _with_head(self, config: Plan, ids: Tensor) -> Stack:
        spec = self.spec(config)
        shape = self._shape(config, ids, new_head=True)
        head = spec.graph_head and spec.graph_head(config, shape)
        return Pooled(
            spec.build(config, shape), head or DeepHead(config.hidden, shape.outputs, 1, nn.ELU, config.dropout)
        )

    def note(self) -> str | None:
        count = self.graph.unlabelled
        return f"{count:,} graphs have no label, and count in no loss or score" if count else None
