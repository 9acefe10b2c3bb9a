"""From the arguments of ``predict`` to what a model of pairs is asked."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from dist_dignn.data.info import EdgeInfo
from dist_dignn.data.store import TARGET_SIDE, GraphStore, write_batches
from dist_dignn.errors import InputError, first_line
from dist_dignn.inference.model_store import ModelInfo
from dist_dignn.inference.pair_requests import EveryEdge, GivenPairs, HeldOut, Request, TopK
from dist_dignn.storage import Location
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.pair_table import read_nodes, read_pairs

MOST_PLACES = 10_000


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

    def check(self, model: ModelInfo) -> None:
        task, asked = model.graph.pair_task, (self.pairs is not None) + (self.top_k is not None)
        if self.nodes is not None and self.top_k is None:
            raise InputError("--nodes names the nodes that get a list. Give --top-k too, or leave it out.")
        if (self.source or self.target) and self.pairs is None:
            raise InputError("--source and --target name columns of --pairs. Give that too, or leave them out.")
        if asked > 1:
            raise InputError("--pairs and --top-k write different tables. Give one of the two.")
        if self.top_k is not None and not (isinstance(self.top_k, int | np.integer) and 0 < self.top_k <= MOST_PLACES):
            raise InputError(f"--top-k is {self.top_k!r}, but it should be a whole number from 1 to {MOST_PLACES:,}.")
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
        if self.pairs is not None:
            file = _as_file(self.pairs, scratch / "pairs.parquet", ["source", "target"])
            own_columns = model.graph.pair_task == "edge" and model.config.edge_features
            wanted = model.graph.edge_table if own_columns and model.graph.edge_table else EdgeInfo()
            options = ImportOptions(edges=file.uri, source=self.source, target=self.target)
            batches = (batch for rows in read_pairs(file, store, wanted, options) for batch in rows.to_arrow())
            write_batches(scratch / "pairs.arrow", batches)
            return GivenPairs(scratch / "pairs.arrow")
        if self.top_k is None:
            return HeldOut() if self.held_out else EveryEdge()
        if self.nodes is not None:
            return TopK(self.top_k, read_nodes(_as_file(self.nodes, scratch / "nodes.parquet", ["id"]), store))
        sides = store.sides()
        return TopK(self.top_k, np.arange(store.info.nodes) if sides is None else np.flatnonzero(sides != TARGET_SIDE))


def _as_file(given: Any, file: Location, names: list[str]) -> Location:
    """A path; a table; rows of ids; or, as in PyG, a tensor that has a row for each of ``names``."""
    if isinstance(given, str | os.PathLike):
        return Location.of(given)
    try:
        if hasattr(given, "detach"):
            given = np.atleast_2d(given.cpu().numpy())
            table = pa.table(list(given if len(given) == len(names) else given.T), names)
        elif isinstance(given, np.ndarray) and given.ndim == 2:
            table = pa.table(list(given.T if given.shape[1] == len(names) else given), names)
        elif isinstance(given, dict) or hasattr(given, "columns"):
            table = pa.table(given)
        elif not len(given := list(given)):
            raise ValueError("there are none")
        else:
            table = pa.table(list(zip(*given, strict=True)) if names[1:] else [given], names)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"The {file.name.removesuffix('.parquet')} cannot be read ({first_line(error)}). Give a file, a table with "
            f"the columns {' and '.join(names)}, or a list of such rows."
        ) from error
    with file.create() as sink:
        pyarrow.parquet.write_table(table, sink)
    return file
