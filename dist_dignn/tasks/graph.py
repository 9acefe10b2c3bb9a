"""A label for each graph of a set. It stands at the graph's first node."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.block import at_first_nodes
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import NodeTypes
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.graph_sets import graph_labels
from dist_dignn.kernels.indexing import add_rows
from dist_dignn.loaders.batch import Batch, LabelInputs, SparseRows
from dist_dignn.models.assembly import assemble, chosen_head, replaces_head
from dist_dignn.models.heads import DeepHead, WithHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Stack
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.stages.stage import View
from dist_dignn.tasks.node import NodeTask
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import Query
from dist_dignn.tasks.task import Task


def _sum_pool(batch: Batch, z: Tensor) -> Tensor:
    assert batch.graph_index is not None
    return add_rows(z.new_zeros(batch.graphs, z.shape[1]), batch.graph_index, z)


class Pooled(WithHead):
    """The head takes the sum of each graph's embeddings."""

    def blocks(self) -> list[Block]:
        return [*super().blocks(), Block(mixer=lambda z, batch, tiling: partial(_sum_pool, batch), channelwise=False)]

    def head_rows(self, batch: Batch) -> Batch:
        return batch.per_graph()


class GraphTask(NodeTask):
    examples = "whole graphs"
    keeps_test_curves = True

    def note(self) -> str | None:
        count = self.graph.unlabelled
        return f"{count:,} graphs have no label, and count in no loss or score" if count else None

    def spec(self, model: str) -> ModelSpec:
        spec = super().spec(model)
        return spec.for_graphs or spec

    def _pipeline(self, config: Plan, shape: Shape) -> Pipeline:
        spec = self.spec(config.model)
        # The order in which weights are drawn puts a model's own head first.
        own_head = spec.graph_head(config, shape) if spec.graph_head and not replaces_head(config) else None

        def decode(body: Stack) -> Stack:
            if replaces_head(config):
                return Pooled(body, chosen_head(config, body.width, shape.outputs))
            return Pooled(body, own_head or DeepHead(body.width, shape.outputs, 1, nn.ELU, config.dropout))

        network = assemble(config, spec, shape, self.graph.edge_features, decode)
        return Pipeline(network, None, shape.features + 1, shape.outputs, config)

    def view(self, batch: Batch, labels: LabelInputs | None, objective: Objective) -> View:
        """Each node has its graph's features: the mean of its nodes', and the logarithm of their number."""

        def pooled() -> Tensor:
            x = batch.features.to_dense() if isinstance(batch.features, SparseRows) else batch.features
            sizes = _sum_pool(batch, x.new_ones(len(x), 1))
            return torch.cat([_sum_pool(batch, x) / sizes, sizes.log()], 1)[batch.graph_index]

        return View(pooled, labels, objective, batch.group)

    def ids(self, store: GraphStore) -> pa.Array:
        return store.graph_ids()

    @property
    def id_column(self) -> str | None:
        return self.graph.encoding.graph_id if self.graph.encoding else None

    @property
    def has_node_types(self) -> bool:
        return False

    def node_types(self, store: GraphStore) -> NodeTypes | None:
        return None

    def check_query(self, query: Query) -> None:
        super().check_query(query)
        if query.node_type is not None:
            raise InputError("--type chooses among nodes, but these rows are edges or whole graphs. Leave it out.")

    def check_single_node(self, command: str) -> None:
        Task.check_single_node(self, command)

    def _check_other_graph(self, info: GraphInfo) -> None:
        if not info.graphs:
            raise InputError(f"The model classifies whole graphs, but {info.name} is one graph. Give a set of graphs.")

    def _example_labels(self, store: GraphStore, labels: Labels) -> Labels:
        members = store.members()
        if (shared := graph_labels(labels.values, members)) is None:
            raise InputError(
                f"The model classifies whole graphs, but the nodes of a graph of {store.info.name} differ in label."
            )
        return replace(labels, values=at_first_nodes(shared, members))
