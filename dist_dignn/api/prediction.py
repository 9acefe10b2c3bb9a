"""Loading a trained model, and predicting with it."""

import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import torch

from dist_dignn.api.inputs import cache_for, shared_partition
from dist_dignn.api.online import TOLERANCE, Scorer
from dist_dignn.config import PLACEMENT
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import NodeTypes
from dist_dignn.job import Event, Job, Reporter, T, WarningEvent, Work
from dist_dignn.partition import ensure_partition
from dist_dignn.prediction.decisions import Decision
from dist_dignn.prediction.explanation import explain
from dist_dignn.prediction.geometry import learned_geometry
from dist_dignn.prediction.model_store import MODEL_FOLDER, ModelInfo
from dist_dignn.prediction.outputs import Outputs, UnorderedOutputs
from dist_dignn.prediction.prediction_files import check_target, write_predictions
from dist_dignn.prediction.prediction_folder import check_folder, replacing, write_parts
from dist_dignn.prediction.predictions import Predictions
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.report.messages import messages_shown
from dist_dignn.runtime.launcher import cluster_address, open_launcher
from dist_dignn.runtime.resources import request
from dist_dignn.storage import MEMORY, Location, cache_root, temporary
from dist_dignn.tasks.node import EveryNode
from dist_dignn.tasks.query import Inference, OpenedGraph, Query
from dist_dignn.training.run_folder import RunInfo
from dist_dignn.training.worker import run_prediction

log = logging.getLogger(__name__)


def load(run: str | os.PathLike[str]) -> "Model":
    """The model of a run, given by its folder, or by a ``runs:/`` or ``models:/`` address of MLflow."""
    return Model(model_folder(run))


def is_mlflow_address(run: object) -> bool:
    return str(run).startswith(("runs:/", "models:/"))


def model_folder(run: str | os.PathLike[str]) -> Location:
    if is_mlflow_address(run):
        from dist_dignn.report.models import download_model

        return download_model(str(run))
    folder = Location.of(run)
    for candidate in (folder / MODEL_FOLDER, folder):
        if ModelInfo.is_in(candidate):
            return candidate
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
        self._predictor = Predictor.load(folder)

    def predict(
        self,
        graph: Any = None,
        *,
        embeddings: bool = False,
        examples: Any = None,
        at: Any = None,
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

        In a graph with types, the ``type`` of the node or of a pair's source follows, and then a forecast's ``time``.

        Args:
            examples: For a graph with a schema: a file or a table with the keys of its examples, and their time if
                they had one. Each gets a row, in their order. By default, those of the graph do.
            at: For a forecast: a date or a number. Every entity that exists by then gets a row, as of then.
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

        Returns:
            The rows in the order of the graph's nodes, or of the query. On one worker, another graph is converted and
            answered in memory.

        Raises:
            DistDignnError: If the graph or the query does not fit the model, with the cause and the remedy.
        """
        query = Query(
            embeddings=embeddings,
            examples=examples,
            at=at,
            pairs=pairs,
            top_k=top_k,
            nodes=nodes,
            source=source,
            target=target,
            unlabelled=unlabelled,
            node_type=node_type,
            id_column=id_column,
            allow_drift=allow_drift,
        )
        rules = {"threshold": threshold, "precision": precision, "recall": recall, "flag": flag}
        with self._predictions(graph, query, settings, rules=rules, class_name=class_name) as predictions:
            return pa.Table.from_batches(list(predictions.batches()))

    def score(self, graph: Any = None, *, allow_drift: bool = False, **settings: Any) -> dict[str, float]:
        """Every metric of the task: on the labelled nodes, or on held-out pairs.

        Returns:
            Scores under keys like ``test_accuracy``. On another graph, they leave out every label that the model has
            read or was trained on, and keys like ``new_examples`` say how many examples each set has.
        """
        with self._predictions(graph, Query(scores_only=True, allow_drift=allow_drift), settings) as predictions:
            return predictions.scores()

    def write(
        self,
        out: str | os.PathLike[str],
        graph: Any = None,
        *,
        embeddings: bool = False,
        overwrite: bool = False,
        examples: Any = None,
        at: Any = None,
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
        """Stream the rows of ``predict``, which describes the other arguments, to a file.

        Args:
            out: A ``.parquet``, ``.csv``, ``.tsv`` or ``.csv.gz`` file. A text that ends in ``/`` names a folder,
                into which each worker writes its own rows as Parquet.
            overwrite: Whether to replace it even if it holds no predictions.

        Returns:
            For nodes and whole graphs, what ``score`` would; and with a threshold, its precision and recall.
        """
        file = Location.of(out)
        query = Query(
            embeddings=embeddings,
            examples=examples,
            at=at,
            pairs=pairs,
            top_k=top_k,
            nodes=nodes,
            source=source,
            target=target,
            unlabelled=unlabelled,
            node_type=node_type,
            id_column=id_column,
            allow_drift=allow_drift,
        )
        rules = {"threshold": threshold, "precision": precision, "recall": recall, "flag": flag}
        if file in query.files() and not overwrite:
            raise InputError(f"{file} is also an input. Choose another --out, or pass --overwrite.")
        answering = partial(self._predictions, graph, query, settings, rules=rules, class_name=class_name)
        if str(out).endswith("/"):
            check_folder(file, overwrite)
            with replacing(file) as parts, answering(near=file.parent, parts=parts) as predictions:
                return predictions.scores()
        check_target(file, overwrite)
        with answering(near=file.parent) as predictions:
            write_predictions(file, predictions.batches())
            return predictions.scores()

    def explain(
        self,
        node: Any,
        graph: Any = None,
        *,
        node_type: str | None = None,
        at: Any = None,
        class_name: Any = None,
        top: int = 10,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        allow_drift: bool = False,
        **settings: Any,
    ) -> pa.Table:
        """The ``top`` nodes, edges and columns that moved the score of ``node``. It runs in this process.

        Args:
            node_type: In a graph with types, that of ``node``; by default the type that the model labels.
            at: For a forecast, its time; by default that of the node's last example.
            class_name: By default the rare class, or the predicted one.
            out: A file for the table (``.csv``, ``.parquet``), for a picture (``.svg``), or for both (``.html``).

        Returns:
            ``kind``, ``cause``, ``effect`` on the log-odds or the regression target, ``hops`` from the node, ``id``,
            and for an edge its other end ``to``. In a bipartite graph, the ``type`` of ``id`` follows.
        """
        from dist_dignn.report.explanation_files import explanation_writer

        info = self._predictor.info
        info.task.check_single_node("explain")
        if not (isinstance(top, int) and top > 0):
            raise InputError(f"--top is {top!r}, but it should be a whole number from 1.")
        index = None if class_name is None else info.objective.index_of(class_name)
        write = out and explanation_writer(Location.of(out), overwrite)
        with self._whole_graph(graph, Query(at=at, about=node, allow_drift=allow_drift), settings) as whole:
            given = whole.opened.given
            number = whole.question.task.node_to_explain(whole.opened, node, node_type)
            found = explain(whole.question, whole.inference, given.ids(), NodeTypes.of(given), number, index, top)
            log.info("%s", found.summary)
        if write:
            write(found)
        return found.causes

    def online(
        self, graph: Any = None, *, tolerance: float = TOLERANCE, allow_drift: bool = False, **settings: Any
    ) -> Scorer:
        """A scorer for requests, in this process. It takes about as long to make as one ``predict``.

        Args:
            tolerance: The region around a request's nodes grows until that moves no probability by more than this.
        """
        _check_keywords(settings)
        return Scorer(self._predictor, graph, tolerance, allow_drift, settings)

    def geometry(self, graph: Any = None, *, allow_drift: bool = False, **settings: Any) -> tuple[pa.Table, pa.Table]:
        """The learned W and χ of the first implicit layer. It runs in this process.

        Returns:
            The edges' ``source``, ``target`` and ``weight``; and the nodes' ``id`` and ``chi``.
        """
        with self._whole_graph(graph, Query(allow_drift=allow_drift), settings) as whole:
            given = whole.opened.given
            return learned_geometry(whole.question, whole.inference, given.ids(), NodeTypes.of(given))

    @contextmanager
    def _whole_graph(self, graph: Any, query: Query, settings: dict[str, Any]) -> Iterator["_WholeGraph"]:
        task = self._predictor.info.task
        if not isinstance(task.own_question(), EveryNode):
            raise InputError(f"geometry is that of a model of nodes, but this one scores {task.examples}.")
        task.check_query(query)
        _check_keywords(settings)
        config = self._predictor.placed(settings)
        with messages_shown(), temporary(MEMORY) as scratch:
            predictor, opened = self._predictor.open(graph, config, cache_root(), scratch, query)
            job = Job(predictor.placed(settings), ensure_partition(opened.store, 1, scratch), scratch)
            question, _ = task.ask(Query(), opened, job.config, scratch)
            assert isinstance(question, EveryNode)
            data = task.load(job, Group(), torch.device("cpu"))
            yield _WholeGraph(opened, question, predictor.inference(job, data, opened.match))

    @contextmanager
    def _predictions(
        self,
        graph: Any,
        query: Query,
        settings: dict[str, Any],
        *,
        rules: dict[str, float | None] | None = None,
        class_name: Any = None,
        near: Location | None = None,
        parts: Location | None = None,
    ) -> Iterator[Predictions]:
        """The predictions, as ``rules`` flag them.

        Args:
            near: The folder in which the rows will be stored, if any.
            parts: A folder into which they are written here.
        """
        task = self._predictor.info.task
        _check_keywords(settings)
        config = self._predictor.placed(settings)
        task.check_query(query)
        cache = cache_for(config, near or self._predictor.folder.parent.parent)
        in_memory = near is None and config.workers == 1 and not cluster_address(config)
        with messages_shown(), temporary(MEMORY if in_memory else cache / "predictions") as scratch:
            predictor, opened = self._predictor.open(graph, config, cache, scratch, query)
            config = predictor.placed(settings)
            decision = Decision.of(rules or {}, class_name, predictor)
            question, listing = task.ask(replace(query, flags=decision is not None), opened, config, scratch)
            predictions_of = partial(
                Predictions,
                listing=listing,
                objective=predictor.info.objective,
                classes=len(opened.store.info.classes),
                counts_examples=opened.match is not None,
                decision=decision,
            )
            work: Work[dict[str, float]] = partial(run_prediction, predictor, question, opened.match)
            # Only one that sees all rows can tell the likeliest few.
            by_workers = parts is not None and not (decision and decision.threshold is None)
            if parts and by_workers:
                work = partial(_with_parts, work, predictions_of, parts)
            with open_launcher(config) as launcher:
                if launcher.on_cluster or launcher.config.workers > 1 or launcher.config.gpus:
                    log.info("Predicting on %s", request(launcher.config))
                launcher.check_shared(predictor.folder, "The model")
                launcher.check_shared(scratch, "The cache (DIST_DIGNN_CACHE)")
                if parts:
                    launcher.check_shared(parts, "The folder of the predictions (--out)")
                job = Job(launcher.config, shared_partition(launcher, opened.store, cache), scratch)
                other_scores = launcher.run(work, job, _Warner())
            outputs = UnorderedOutputs(job, range(job.config.workers)) if by_workers else Outputs(job)
            predictions = predictions_of(outputs, other_scores=other_scores)
            if parts and not by_workers:
                write_parts(parts, 0, predictions.batches())
            yield predictions


@dataclass(frozen=True, eq=False)
class _WholeGraph:
    """A model of nodes on all of a graph, in this process."""

    opened: OpenedGraph
    question: EveryNode
    inference: Inference


def _check_keywords(settings: dict[str, Any]) -> None:
    options = inspect.signature(Model.predict).parameters.keys() - {"self", "settings"}
    for name in sorted(settings.keys() - PLACEMENT):
        if name in options:
            raise InputError(f"{name!r} is an option of predict and write only. Leave it out here.")
        raise InputError(f"{name!r} is no setting for prediction. {suggest(name, sorted({*options, *PLACEMENT}))}")


def _with_parts(
    work: Work[T],
    predictions_of: Callable[[Iterable[Answers]], Predictions],
    folder: Location,
    job: Job,
    group: Group,
    device: torch.device,
    reporter: Reporter,
) -> T:
    """Each worker writes the rows of its own answers."""
    outcome = work(job, group, device, reporter)
    write_parts(folder, group.rank, predictions_of(UnorderedOutputs(job, [group.rank])).batches())
    group.gather(None)
    return outcome


class _Warner:
    def report(self, event: Event) -> None:
        if isinstance(event, WarningEvent):
            log.warning("%s", event.text)

    def stop_requested(self) -> bool:
        return False
