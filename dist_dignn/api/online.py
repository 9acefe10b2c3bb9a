"""Scoring within a request."""

import threading
import uuid
import weakref
from typing import Any

import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.online.forecasts import OnlineForecasts
from dist_dignn.online.nodes import OnlineNodes
from dist_dignn.online.pairs import OnlinePairs
from dist_dignn.online.served import Served
from dist_dignn.online.tables import MAX_NODES, MAX_PAIRS, rows_in
from dist_dignn.prediction.decisions import Decision
from dist_dignn.prediction.predictions import with_types_last
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.report.messages import messages_shown
from dist_dignn.storage import MEMORY, cache_root
from dist_dignn.tasks.query import OpenedGraph, Query

TOLERANCE = 2e-3
MAX_LISTED = 10**5
"""Of the rows of all lists in one request."""


class Scorer:
    """A model with its graph's stored values, as ``Model.online`` returns it.

    A request changes nothing that the next one sees. Several threads may share a scorer, and then take turns.
    It reads neither the run's folder nor the graph's again, so those may be replaced while it answers.
    """

    def __init__(
        self, predictor: Predictor, graph: Any, tolerance: float, allow_drift: bool, settings: dict[str, Any]
    ) -> None:
        if not (isinstance(tolerance, int | float) and tolerance >= 0):
            raise InputError(f"tolerance is {tolerance!r}, but it should be a number from 0, such as {TOLERANCE}.")
        info = predictor.info
        if info.graph.graphs and not info.graph.history:
            raise InputError("This model scores a set of graphs, each of which stands alone. Use predict(graphs).")
        self._lock = threading.Lock()
        scratch = MEMORY / uuid.uuid4().hex
        weakref.finalize(self, scratch.remove)
        config = predictor.placed(settings)
        query = Query(allow_drift=allow_drift)
        self._scorer: OnlineNodes | OnlinePairs | OnlineForecasts
        with messages_shown():
            if info.graph.history:
                store = predictor.open_as_trained(graph, config, cache_root(), scratch, query)
                opened = OpenedGraph(store, store, predictor.stored_training_graph)
                self._scorer = OnlineForecasts(Served(predictor, opened, config, scratch), store)
            else:
                predictor, opened = predictor.open(graph, config, cache_root(), scratch, query)
                served = Served(predictor, opened, predictor.placed(settings), scratch)
                of_pairs = info.task.nodes_an_example == 2
                self._scorer = OnlinePairs(served) if of_pairs else OnlineNodes(served, tolerance)
        _ = predictor.curves  # The folder may soon hold the next model.
        self._predictor = predictor

    def predict(
        self,
        nodes: Any,
        edges: Any = None,
        *,
        at: Any = None,
        embeddings: bool = False,
        threshold: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        class_name: Any = None,
    ) -> pa.Table:
        """A row for each of ``nodes``, as ``Model.predict`` would give it on the graph with them and their edges.

        Args:
            nodes: A DataFrame, an Arrow table or a list of records, with the columns as they were imported. A row with
                a known id takes that node's place, and one with only the id asks for it as it is. With a schema, it
                may be a dict with a table for each node type.
            edges: The same, of edges that are added; with several relations, a dict with a table for each.
            at: For a forecast, its time; by default that of the latest row.
            threshold: With ``precision``, ``recall`` and ``class_name``, as in ``Model.predict``.

        Returns:
            The columns of ``Model.predict`` without ``split``, and the ``residual`` that the local solve has left.
        """
        if isinstance(self._scorer, OnlinePairs):
            raise InputError("This model scores pairs of nodes. Use pairs, or top_k.")
        rules = {"threshold": threshold, "precision": precision, "recall": recall}
        with self._lock:
            return self._decided(self._scorer.predict(nodes, edges, at, embeddings), rules, class_name)

    def pairs(
        self,
        pairs: Any,
        edges: Any = None,
        *,
        nodes: Any = None,
        threshold: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        class_name: Any = None,
    ) -> pa.Table:
        """A row for each of ``pairs``, which are as in ``Model.predict``; on the graph with ``nodes`` and ``edges``."""
        if isinstance(self._scorer, OnlineNodes):
            raise InputError("This model scores nodes, and no pairs. Use predict.")
        _check_size(pairs, "pairs", MAX_PAIRS)
        rules = {"threshold": threshold, "precision": precision, "recall": recall}
        with self._lock:
            if isinstance(self._scorer, OnlinePairs):
                rows = self._scorer.answer(Query(pairs=pairs), nodes, edges).combine_chunks().to_batches()[0]
            elif nodes is None and edges is None:
                rows = self._scorer.pairs(pairs)
            else:
                raise InputError("A forecast of pairs takes no new rows. Import them, and load that graph.")
            return self._decided(rows, rules, class_name)

    def top_k(self, nodes: Any, k: int, edges: Any = None, *, node_type: str | None = None) -> pa.Table:
        """The ``k`` likeliest new links of each of the ids ``nodes``, on the graph with ``edges``.

        An edge may start at a new node, such as a user who has just signed up.
        """
        if not isinstance(self._scorer, OnlinePairs):
            raise InputError("top_k lists new links, but this model predicts labels. Train one with --task link.")
        query = Query(nodes=nodes, top_k=k, node_type=node_type)
        _check_size(nodes, "nodes", min(MAX_NODES, MAX_LISTED // k))
        with self._lock:
            return self._scorer.answer(query, None, edges)

    def _decided(self, rows: pa.RecordBatch, rules: dict[str, float | None], class_name: Any) -> pa.Table:
        decision = Decision.of(rules, class_name, self._predictor)
        batches = decision.applied(lambda: iter([rows])) if decision else [rows]
        return pa.Table.from_batches(list(map(with_types_last, batches)))


def _check_size(given: Any, name: str, most: int) -> None:
    """A request holds its values. It names no file."""
    if isinstance(given, str | bytes) or not hasattr(given, "__len__"):
        raise InputError(f"{name} is a single {type(given).__name__}. Give a list, or a table.")
    if (rows := rows_in(given)) > most:
        raise InputError(f"{name} has {rows:,} rows, over the limit of {most:,}. Send fewer at a time.")
