"""From the arguments of ``predict`` to what a model of pairs is asked."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_dignn.api.query_tables import as_file, nodes_table, pairs_table
from dist_dignn.errors import InputError
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.graph.store import TARGET_SIDE, GraphStore, write_batches
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.ingest.pair_table import read_nodes, read_pairs
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.prediction.pair_requests import EveryEdge, GivenPairs, HeldOut, Request, TopK
from dist_dignn.storage import Location

MAX_PLACES = 10_000


@dataclass(frozen=True, eq=False)
class Query:
    embeddings: bool = False
    pairs: Any = None
    top_k: int | None = None
    nodes: Any = None
    source: str | None = None
    target: str | None = None
    held_out: bool = False
    unlabelled: bool = False
    flags: bool = False
    id_column: str | None = None
    node_type: str | None = None
    allow_drift: bool = False

    def check(self, model: ModelInfo) -> None:
        task = model.graph.pair_task
        asked = (self.pairs is not None) + (self.top_k is not None)
        if self.nodes is not None and self.top_k is None:
            raise InputError("--nodes names the nodes that get a list. Give --top-k too, or leave it out.")
        if (self.source or self.target) and self.pairs is None:
            raise InputError("--source and --target name columns of --pairs. Give that too, or leave them out.")
        if self.id_column is not None and self.nodes is None:
            raise InputError("--id names a column of --nodes. Give that too, or leave it out.")
        if self.node_type is not None and (model.graph.graph_level or (task and not asked)):
            raise InputError("--type chooses among nodes, but these rows are edges or whole graphs. Leave it out.")
        if asked > 1:
            raise InputError("--pairs and --top-k write different tables. Give one of the two.")
        if self.top_k is not None and not (isinstance(self.top_k, int | np.integer) and 0 < self.top_k <= MAX_PLACES):
            raise InputError(f"--top-k is {self.top_k!r}, but it should be a whole number from 1 to {MAX_PLACES:,}.")
        if self.top_k is not None and task != "link":
            raise InputError("--top-k lists new links, but this model predicts labels. Train one with --task link.")
        if asked and not task:
            raise InputError("--pairs needs a model of --task link or --task edge. Train one, or leave --pairs out.")
        if task and self.unlabelled:
            raise InputError("--unlabelled chooses among nodes, but this model answers for pairs. Give --pairs.")
        if task and self.embeddings:
            raise InputError(f"A model of --task {task} answers for pairs, and has no --embeddings. Leave it out.")
        if task == "link" and not (asked or self.held_out):
            raise InputError("This model predicts links. Give --pairs FILE to score some, or --top-k K for the best.")

    def files(self) -> list[Location]:
        return [Location.of(given) for given in (self.pairs, self.nodes) if isinstance(given, str | os.PathLike)]

    def request(self, model: ModelInfo, store: GraphStore, scratch: Location) -> Request:
        """It reads the user's tables whole, so that a mistake in them shows before any work."""
        if self.pairs is None and self.top_k is None:
            return HeldOut() if self.held_out else EveryEdge()
        lookup = NodeLookup(store)
        side = None if self.node_type is None else lookup.side_of(self.node_type)
        if self.top_k is None:
            file = as_file(self.pairs, scratch / "pairs.parquet", pairs_table)
            own_columns = model.graph.pair_task == "edge" and model.config.edge_features
            wanted = model.graph.edge_table if own_columns and model.graph.edge_table else EdgeInfo()
            pieces = read_pairs(file, lookup, wanted, [self.source, self.target], side, allow_drift=self.allow_drift)
            write_batches(scratch / "pairs.arrow", (batch for rows in pieces for batch in rows.to_arrow()))
            return GivenPairs(scratch / "pairs.arrow")
        if self.nodes is None:
            return TopK(self.top_k, np.flatnonzero((lookup.sides == TARGET_SIDE) == (side == TARGET_SIDE)))
        file = as_file(self.nodes, scratch / "nodes.parquet", nodes_table)
        return TopK(self.top_k, read_nodes(file, lookup, self.id_column, side))
