"""A class or an amount for each edge."""

from typing import Any

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.info import GraphInfo
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.labelled_edges import LabelledEdges
from dist_dignn.pairs.splits import EdgeSplit
from dist_dignn.tasks.pair import PairTask


class EdgeTask(PairTask):
    GRAPH = LabelledEdges

    @property
    def default_metric(self) -> str:
        """Two classes of edges are seldom balanced, so accuracy would say little."""
        two = self.objective.one_class_each and self.graph.outputs == 2
        return "roc_auc" if two and not self.objective.rare() else super().default_metric

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        if not (table := graph.edge_table) or not table.labelled:
            remedy = "Import it with --edge-label." if graph.encoding else "Give it an edge_label."
            raise InputError(f"No edge of {graph.name} has a label. {remedy}")
        return table.model_dump(include={"task", "classes", "class_sizes"})

    @classmethod
    def _check(cls, graph: PairGraph, split: EdgeSplit) -> None:
        assert graph.edges.labels is not None
        if len(np.unique(graph.edges.labels[split.examples(TRAIN)], axis=0)) < 2:
            raise InputError(f"The training edges of {graph.store.info.name} all have one label. Add some of another.")
