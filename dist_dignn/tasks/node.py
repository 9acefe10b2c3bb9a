"""A label for each node."""

from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.models.heads import ResidualHead, WithHead
from dist_dignn.models.stack import Stack
from dist_dignn.tasks.task import Task


class NodeTask(Task):
    def _with_head(self, config: Plan, ids: Tensor) -> Stack:
        shape = self._shape(config, ids, new_head=config.head == "residual")
        body = self.spec(config).build(config, shape)
        return WithHead(body, ResidualHead(config.hidden, shape.outputs, config.dropout)) if shape.new_head else body

    def note(self) -> str | None:
        count = self.graph.unlabelled
        return f"{count:,} nodes have no label; they pass messages, but count in no loss or score" if count else None
