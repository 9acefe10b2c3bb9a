"""A label for each node."""

from collections.abc import Generator

import pyarrow as pa
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.store import GraphStore
from dist_dignn.models.heads import ResidualHead, WithHead
from dist_dignn.models.stack import Stack
from dist_dignn.sampling.loaders import LabeledBatch, labeled_batches
from dist_dignn.sampling.worker_data import WorkerData
from dist_dignn.tasks.task import Task


class NodeTask(Task):
    def _with_head(self, config: Config, ids: Tensor) -> Stack:
        shape = self._shape(ids, new_head=config.head == "residual")
        body = self.spec(config).build(config, shape)
        return WithHead(body, ResidualHead(config.hidden, shape.outputs, config.dropout)) if shape.new_head else body

    def batches(
        self, data: WorkerData, config: Config, split: int, units: int, first_step: int
    ) -> Generator[LabeledBatch]:
        return labeled_batches(data, config, split, units, first_step)

    def ids(self, store: GraphStore) -> pa.Array:
        return store.row_ids(False)

    def unlabelled_note(self) -> str:
        return f"{self.graph.unlabelled:,} nodes have no label; they pass messages, but count in no loss or score"
