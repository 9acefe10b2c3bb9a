"""Loading a trained model, and predicting with it."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from dist_dignn.api.inputs import cache_for, shared_partition
from dist_dignn.api.pair_queries import Query
from dist_dignn.api.served_model import ServedModel
from dist_dignn.config import Plan, tie_to_graph
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import TYPE, NodeTypes
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.job import Event, Job, WarningEvent
from dist_dignn.partition import ensure_partition
from dist_dignn.prediction.decisions import RULES, Decision
from dist_dignn.prediction.explanation import explain
from dist_dignn.prediction.geometry import learned_geometry
from dist_dignn.prediction.model_store import MODEL_FOLDER, ModelInfo
from dist_dignn.prediction.outputs import Outputs, write_outputs
from dist_dignn.prediction.pair_outputs import PairPredictions, write_pair_outputs
from dist_dignn.prediction.prediction_files import check_target, write_predictions
from dist_dignn.prediction.predictions import Predictions
from dist_dignn.report.messages import messages_shown
from dist_dignn.runtime.launcher import open_launcher
from dist_dignn.runtime.resources import request
from dist_dignn.storage import Location, cache_root
from dist_dignn.tasks import as_trained, task_of
from dist_dignn.training.run_folder import RunInfo
from dist_dignn.training.worker import run_prediction

log = logging.getLogger(__name__)


def load(run: str | os.PathLike[str]) -> "Model":
    """The model of a run, given by its folder, or by a ``runs:/`` or ``models:/`` address of MLflow."""
    if str(run).startswith(("runs:/", "models:/")):
        from dist_dignn.report.models import download_model

        return Model(download_model(str(run)))
    folder = Location.of(run)
    for candidate in (folder / MODEL_FOLDER, folder):
        if ModelInfo.is_in(candidate):
            return Model(candidate)
    if RunInfo.is_in(folder):
        raise InputError(f"The run in {folder} has no model. Give its `train` command again, with --resume.")
    found = "is a graph store" if GraphInfo.is_in(folder) else "holds no model" if folder.exists() else "does not exist"
    raise InputError(f"{folder} {found}. Give the folder that `train --out` wrote.")


class Model:
    """A trained model, as ``dist_dignn.load`` returns it.

    Each method takes ``graph``, which is anything that ``train`` takes and by default the graph that the model was
    trained on, and the settings that say where to run, such as ``workers=4``.
    """

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._info = ModelInfo.read(folder)
        self._served = ServedModel(folder, self._info)

    def predict(
        self,
        graph: Any = None,
        *,
        embeddings: bool = False,
        pairs: Any = None,
        top_k: int | None = None,
        nodes: Any = None,
        source: str | None = None,
        target: str | None = None,
        threshold: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        flag: int | None = None,
        class_name: Any = None,
        unlabelled: bool = False,
        node_type: str | None = None,
        id_column: str | None = None,
        allow_drift: bool = False,
        **settings: Any,
    ) -> pa.Table:
        """A row for each node: ``id``, ``prediction``, each class's probability, ``split``, and ``embedding``.

        In a bipartite graph, the last column is the ``type`` of the node, or of a pair's source.

        Args:
            pairs: For a model of links or edges: a file, a table, a list of ``(source, target)`` or of records, a
                tuple ``(sources, targets)``, or an ``edge_index``. Each gets a row, in their order. Without it, a
                model of edges gives one for each edge.
            top_k: For a model of links: so many new targets for each node, with their ``rank`` and ``score``.
            nodes: The ids, or a file of them, that get such a list.
            source: With ``target``, the columns of ``pairs``, where their names do not tell.
            threshold: Add the column ``flagged``, for the rows whose probability of the class is at least this.
            precision: The same, from the threshold that has this precision in validation.
            recall: The same, for this recall.
            flag: The same, for so many rows of the highest probability.
            class_name: That class; of two, by default the positive one.
            unlabelled: Only the nodes that have no label get a row.
            node_type: In a bipartite graph, the type of the nodes that get a row or a list, or of the pairs' sources.
            id_column: The column of ``nodes`` that holds the ids, where its name does not tell.
            allow_drift: Take a column as it is, though its values look like the training values in another unit.
        """
        query = Query(embeddings, pairs, top_k, nodes, source, target, unlabelled=unlabelled)
        query = replace(query, node_type=node_type, id_column=id_column, allow_drift=allow_drift)
        rules = dict(zip(RULES, (threshold, precision, recall, flag), strict=True))
        with self._rows(graph, query, rules, class_name, None, settings) as (_, batches):
            return pa.Table.from_batches(list(batches))

    def score(self, graph: Any = None, *, allow_drift: bool = False, **settings: Any) -> dict[str, float]:
        """Every metric of the task, under keys like ``test_accuracy``: on the labelled nodes, or on held-out pairs."""
        with self._predictions(graph, Query(held_out=True, allow_drift=allow_drift), None, settings) as predictions:
            for _ in predictions.batches():
                pass
            return predictions.scores()

    def write(
        self,
        out: str | os.PathLike[str],
        graph: Any = None,
        *,
        embeddings: bool = False,
        overwrite: bool = False,
        pairs: Any = None,
        top_k: int | None = None,
        nodes: Any = None,
        source: str | None = None,
        target: str | None = None,
        threshold: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        flag: int | None = None,
        class_name: Any = None,
        unlabelled: bool = False,
        node_type: str | None = None,
        id_column: str | None = None,
        allow_drift: bool = False,
        **settings: Any,
    ) -> dict[str, float]:
        """Stream the rows of ``predict`` to a Parquet or CSV file. For nodes, it returns what ``score`` would."""
        file = Location.of(out)
        query = Query(embeddings, pairs, top_k, nodes, source, target, unlabelled=unlabelled)
        query = replace(query, node_type=node_type, id_column=id_column, allow_drift=allow_drift)
        if file in query.files() and not overwrite:
            raise InputError(f"{file} is also an input. Choose another --out, or pass --overwrite.")
        check_target(file, overwrite)
        rules = dict(zip(RULES, (threshold, precision, recall, flag), strict=True))
        with self._rows(graph, query, rules, class_name, file.parent, settings) as (predictions, batches):
            write_predictions(file, batches)
            return predictions.scores()

    def explain(
        self,
        node: Any,
        graph: Any = None,
        *,
        node_type: str | None = None,
        class_name: Any = None,
        top: int = 10,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        allow_drift: bool = False,
        **settings: Any,
    ) -> pa.Table:
        """The ``top`` nodes, edges and columns that moved the score of ``node``. It runs in this process.

        Args:
            node_type: In a bipartite graph, that of ``node``; by default the type that the model labels.
            class_name: By default the rare class, or the predicted one.
            out: A file for the table (``.csv``, ``.parquet``), for a picture (``.svg``), or for both (``.html``).

        Returns:
            ``kind``, ``cause``, ``effect`` on the log-odds or the amount, ``hops`` from the node, ``id``, and for an
            edge its other end ``to``. In a bipartite graph, the ``type`` of ``id`` follows.
        """
        from dist_dignn.report.explanation_files import explanation_writer

        config = self._served.placed(settings)
        trained = self._info.graph
        objective = self._info.objective
        cache = cache_root()
        if trained.pair_task or trained.graph_level:
            raise InputError("explain takes a node's score, but this model scores pairs or whole graphs.")
        if not (isinstance(top, int) and top > 0):
            raise InputError(f"--top is {top!r}, but it should be a whole number from 1.")
        place = None if class_name is None else objective.place_of(class_name)
        write = out and explanation_writer(Location.of(out), overwrite)
        with messages_shown():
            model, given, store = self._served.open(graph, config, cache, allow_drift)
            number = NodeLookup(given).node(node, node_type, self._served.labelled_side(given))
            shown = model.shown(given, store)
            if store is given and (config.linear_path or config.label_propagation):
                log.warning("The model blends its network with a linear path or propagated labels, which are left out.")
            partition = ensure_partition(store, 1, cache)
            config = model.placed(settings)
            types = NodeTypes.of(given)
            found = explain(model.folder, config, partition, given.ids(), types, shown, number, place, top)
            log.info("%s", found.summary)
        if write:
            write(found)
        return found.causes

    @contextmanager
    def _rows(
        self,
        graph: Any,
        query: Query,
        rules: dict[str, float | None],
        class_name: Any,
        near: Location | None,
        settings: dict[str, Any],
    ) -> Iterator[tuple[Predictions | PairPredictions, Iterator[pa.RecordBatch]]]:
        """Rows that go to a file, ``near`` which they are made, are scored on the way."""
        with messages_shown():
            decision = Decision.of(rules, class_name, self._info, self._folder)
        if (
            decision
            and graph is not None
            and tie_to_graph(self._info.config)
            and (rules["precision"] or rules["recall"])
        ):
            raise InputError("Another graph is answered by a runner-up, which has no validation curve. Use --flag.")
        with self._predictions(graph, replace(query, flags=decision is not None), near, settings) as predictions:
            batches = partial(predictions.batches, scored=near is not None, unlabelled=query.unlabelled)
            yield predictions, map(_type_last, decision.applied(batches)) if decision else batches()

    def geometry(self, graph: Any = None, *, allow_drift: bool = False, **settings: Any) -> tuple[pa.Table, pa.Table]:
        """The learned W and χ of the first implicit layer: ``source``, ``target``, ``weight``; and ``id``, ``chi``.

        It runs in this process.
        """
        config = self._served.placed(settings)
        if self._info.graph.pair_task:
            raise InputError("geometry is that of a model of nodes, but this one scores pairs.")
        cache = cache_root()
        with messages_shown():
            model, given, store = self._served.open(graph, config, cache, allow_drift)
            partition = ensure_partition(store, 1, cache)
            return learned_geometry(model.folder, model.placed(settings), partition, given.ids(), NodeTypes.of(given))

    @contextmanager
    def _predictions(
        self, graph: Any, query: Query, near: Location | None, settings: dict[str, Any]
    ) -> Iterator[Predictions | PairPredictions]:
        config = self._served.placed(settings)
        trained = self._info.graph
        query.check(self._info)
        cache = cache_for(config, near or self._folder.parent.parent)
        with messages_shown():
            model, given, store = self._served.open(graph, config, cache, query.allow_drift)
            scratch = cache / "predictions" / uuid.uuid4().hex
            try:
                if trained.pair_task:
                    asked = query.request(self._info, given, scratch)
                    write = partial(write_pair_outputs, folder=self._folder, request=asked)
                    job = self._run(write, config, as_trained(store, trained, config, query.held_out), cache, scratch)
                    yield PairPredictions.of(job, asked, self._info.objective, given.ids())
                    return
                listed = self._listed(query, given)
                shown = model.shown(given, store)
                write = partial(write_outputs, folder=model.folder, embeddings=query.embeddings, shown=shown)
                job = self._run(write, model.placed(settings), store, cache, scratch)
                same = self._served.is_own(given.info)
                splits = same or given.info.encoding is None or bool(given.info.encoding.splits)
                ids = task_of(trained).ids(given)
                groups = {} if same else self._served.groups(given, ids)
                if shown is not None and shown.any():
                    groups.pop("all")
                    groups = groups or {"new": np.ones(len(ids), bool)}
                yield Predictions(model.info.objective, store, ids, Outputs.of(job), splits, groups, shown, listed)
            finally:
                with suppress(OSError):
                    scratch.remove()

    def _listed(self, query: Query, given: GraphStore) -> np.ndarray | None:
        """The nodes that get a row, if not all do. A model of the users' labels says nothing about an item."""
        if query.node_type is not None:
            lookup = NodeLookup(given)
            return lookup.sides == lookup.side_of(query.node_type)
        if (query.flags or query.unlabelled) and (side := self._served.labelled_side(given)) is not None:
            return NodeLookup(given).sides != 1 - side
        return None

    def _run(
        self, write: Callable[..., None], config: Plan, store: GraphStore, cache: Location, scratch: Location
    ) -> Job:
        with open_launcher(config) as launcher:
            if launcher.on_cluster or launcher.config.workers > 1 or launcher.config.gpus:
                log.info("Predicting on %s", request(launcher.config))
            launcher.check_shared(self._folder, "The model")
            launcher.check_shared(scratch, "The cache (DIST_DIGNN_CACHE)")
            job = Job(launcher.config, shared_partition(launcher, store, cache), scratch)
            launcher.run(partial(run_prediction, write), job, _Warner())
        return job


def _type_last(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(sorted(batch.schema.names, key=lambda name: name == TYPE))


class _Warner:
    def report(self, event: Event) -> None:
        if isinstance(event, WarningEvent):
            log.warning("%s", event.text)

    def stop_requested(self) -> bool:
        return False
