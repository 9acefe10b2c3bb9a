"""A class or a regression target for each edge."""

from dataclasses import replace
from typing import Any

import numpy as np

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeData
from dist_dignn.graph.info import EdgeInfo, GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import TrainingGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.pairs.labelled_edges import LabelledEdges
from dist_dignn.pairs.rows import LabelledRows
from dist_dignn.pairs.table import FirstSplit, Parts, SplitCounts
from dist_dignn.storage import Location
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.pair import PairTask
from dist_dignn.tasks.pair_questions import EveryEdge, PairListing
from dist_dignn.tasks.query import Listing, Query, Question
from dist_dignn.tasks.task import OBJECTIVES


def _labels_by_hash(store: GraphStore) -> tuple[np.ndarray, np.ndarray]:
    """The ascending hashes of the labelled rows, and their labels. Rows that nothing tells apart are left out."""
    found = []
    for part in Parts(LabelledRows, store):
        assert part.edges.labels is not None
        own = part.hashes(ordered=store.info.directed_rows)
        _, rows, counts = np.unique(own, return_index=True, return_counts=True)
        rows = rows[(counts == 1) & part.asked[rows]]
        found.append((own[rows], part.edges.labels[rows]))
    hashes, labels = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(hashes)
    return hashes[order], labels[order]


class EdgeTask(PairTask):
    GRAPH = LabelledEdges

    def _objective(self) -> Objective:
        assert self.graph.edge_table is not None
        return OBJECTIVES[self.graph.task](self.graph, self.graph.edge_table.label_type)

    def defaults(self, request: Request) -> dict[str, Any]:
        return super().defaults(request) | {"known_labels": True}

    @property
    def default_metric(self) -> str:
        """Two classes of edges are seldom balanced, so accuracy would say little."""
        two = self.objective.one_class_each and self.graph.outputs == 2
        return "roc_auc" if two and not self.objective.rare() else super().default_metric

    @classmethod
    def _usual_relation(cls, info: GraphInfo) -> int | None:
        if info.examples is None or info.examples.relation is None:
            raise InputError(f"No edge of {info.name} has a label. Give it examples with two keys and no time.")
        return info.examples.relation

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        if not (table := graph.edge_table) or not table.labelled:
            remedy = "Import it with --edge-label." if graph.encoding else "Give it an edge_label."
            raise InputError(f"No edge of {graph.name} has a label. {remedy}")
        return table.model_dump(include={"task", "classes", "class_sizes"})

    @classmethod
    def _facts(cls, split: FirstSplit, counts: SplitCounts) -> dict[str, Any]:
        seen: list[np.ndarray] = []
        for rows, share in split:
            assert rows.edges.labels is not None
            seen += [*np.unique(rows.edges.labels[share.examples(TRAIN)], axis=0)[:2]]
            if len(np.unique(seen, axis=0)) > 1:
                return {}
        raise InputError(f"The training edges of {split.store.info.name} all have one label. Add some of another.")

    def query_columns(self) -> EdgeInfo:
        assert self.graph.edge_table is not None
        return self.graph.edge_table

    def training_graph(self, store: GraphStore, config: Plan) -> TrainingGraph:
        training = super().training_graph(store, config)
        if not config.known_labels:
            return training
        hashes, labels = _labels_by_hash(store)
        return replace(training, labelled_pairs=hashes, pair_labels=labels)

    def check_query(self, query: Query) -> None:
        if query.top_k is not None:
            raise InputError("--top-k lists new links, but this model predicts labels. Train one with --task link.")
        if query.embeddings:
            raise InputError("A model of --task edge answers for pairs, and has no --embeddings. Leave it out.")
        super().check_query(query)

    def _convert_edges(self, store: GraphStore, config: Plan, converter: Converter) -> EdgeData:
        return converter.edges(store, features=config.edge_features, labels=True)

    def _without_pairs(
        self, query: Query, lookup: NodeLookup, side: int | None, listing: PairListing, scratch: Location
    ) -> tuple[Question, Listing]:
        return EveryEdge(self.GRAPH, self.graph), listing
