"""A stored model, as it was scored: its converter, stages, network, blend, calibration and thresholds."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from dist_dignn.config import PLACEMENT, Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, TrainingError
from dist_dignn.graph.derived import open_as
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import type_names
from dist_dignn.graph.sources import data_set_name
from dist_dignn.graph.store import NO_SIDE, GraphStore
from dist_dignn.graph.training_graph import Match, TrainingGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.node_lookup import same_name
from dist_dignn.ingest.schema.converter import with_trained_schema
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.migrations import models as earlier_release
from dist_dignn.prediction.model_store import PREDICTIONS_FILE, ModelInfo, load_pipeline
from dist_dignn.stages.thresholds import Curve, Thresholds
from dist_dignn.storage import Location
from dist_dignn.tasks.query import Inference, OpenedGraph, Query, Question
from dist_dignn.tasks.registry import node_label_type

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictor:
    """The driver calls ``open`` on a graph, and then each worker calls ``answer`` on its shard of that.

    Attributes:
        folder: Where the model's files lie.
        info: Its manifest.
        keeps_thresholds: Whether the validation curves in ``folder`` are those of this predictor.
    """

    folder: Location
    info: ModelInfo
    keeps_thresholds: bool = True

    @classmethod
    def load(cls, folder: Location) -> Self:
        return cls(folder, ModelInfo.read(folder))

    def placed(self, settings: Mapping[str, Any]) -> Plan:
        """The model's plan, with these ``settings`` in place of those of the machines that it was trained on."""
        kept = self.info.config.model_dump(exclude={*PLACEMENT, "batch_size", "sampler"} - {"data_root"})
        return Request.of(settings).suggest(kept).as_plan()

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """Precision and recall by the threshold on the validation set, for each class that has them."""
        return Thresholds.read(self.folder).curves if self.keeps_thresholds and Thresholds.is_in(self.folder) else {}

    def open(
        self, graph: Any, config: Plan, cache: Location, scratch: Location, query: Query
    ) -> tuple[Self, OpenedGraph]:
        """Convert a graph as the training graph was converted, and find the training graph's nodes in it.

        Args:
            graph: Anything that ``train`` takes, or ``None`` for the training graph.
            cache: Where data sets and files are kept once they have been read.
            scratch: Where all else is written.

        Returns:
            The predictor to use, which is this one unless it is from an earlier release; and the graph.
        """
        task = self.info.task
        converter = Converter(task.trained_on, scratch, query.allow_drift)
        given = task.viewed(self.open_as_trained(graph, config, cache, scratch, query), query, converter, cache)
        same_edges = not task.reads_edge_table(config) or converter.has_same_edge_columns(given.info)
        if self._is_training_graph(given.info) and same_edges:
            return self, OpenedGraph(given, given, self.stored_training_graph)

        store = task.convert(given, config, converter)
        training = self._training_graph(config, cache)
        match = task.match(training, given, self.as_trained_sides(given))
        predictor = self._for_another_graph()
        predictor._check_shared_nodes(match, given.info)
        return predictor, OpenedGraph(given, store, lambda: training, match, self._has_swapped_types(given.info))

    def open_as_trained(self, graph: Any, config: Plan, cache: Location, scratch: Location, query: Query) -> GraphStore:
        """The first step of ``open``: the store, with the model's node types and relations if it has any."""
        if graph is None:
            return self._find_training_graph(config, cache)
        given = self.open_as_given(graph, config, cache if isinstance(graph, str | os.PathLike) else scratch)
        return with_trained_schema(given, Converter(self.info.task.trained_on, scratch, query.allow_drift))

    def open_as_given(self, graph: Any, config: Plan, cache: Location) -> GraphStore:
        label_type = node_label_type(self.info.graph.task if self.info.task.reads_numbers_at_nodes else None)
        return open_as(graph, cache, config.data_root, label_type, config.undirected)

    def inference(self, job: Job, data: WorkerData, match: Match | None = None) -> Inference:
        """The model on one worker's shard, of the training graph or of the graph that ``match`` belongs to."""
        origins = data.whole.ids if match is None else data.upload(match.origins[data.shard.ids])
        pipeline, scores = load_pipeline(self.folder, self.info, origins)
        return Inference(pipeline, self.info.objective, job, data, match, scores if match is None else None)

    def answer(self, question: Question, inference: Inference) -> Iterator[Answers]:
        """This worker's share of the answers. Every worker must take all of its own."""
        finite = True
        for answers in question.answer(inference):
            finite &= bool(np.isfinite(answers.values).all())
            yield answers
        group: Group = inference.data.whole.group
        if group.sum(torch.tensor(int(not finite))):
            raise TrainingError(
                "The model's output on this graph is NaN or infinite. Check that its features and edge weights have "
                "the scale of those that the model was trained on."
            )

    def _is_training_graph(self, graph: GraphInfo) -> bool:
        """Of its edge table, only what the model reads counts."""
        task = self.info.task
        config = self.info.config
        if self.info.graph.relation is not None and graph.relation is None:
            return graph.fingerprint == self.info.graph.fingerprint
        own, trained = (info.encoding and info.encoding.columns for info in (graph, self.info.graph))
        return task.identity(config, graph) == task.identity(config) and own == trained

    def _find_training_graph(self, config: Plan, cache: Location) -> GraphStore:
        trained = self.info.graph
        run = self.folder.parent
        changed = None
        for place in self.info.graph_places or [trained.name]:
            relative = place.startswith(".")
            if relative and not run.is_local:
                continue
            place = os.path.normpath(os.path.join(run.uri, place)) if relative else place
            if data_set_name(place) or GraphInfo.is_in(Location.of(place)) or Location.of(place).is_file():
                store = open_as(place, cache, config.data_root, None, config.undirected)
                if self._is_training_graph(store.info):
                    return store
                changed = changed or place
        if changed:
            raise InputError(
                f"{changed} is no longer the graph that the model was trained on. "
                f"To predict on it as it is now, pass --graph {changed}."
            )
        raise InputError(f"The graph that the model was trained on ({trained.name}) is not found. Pass it as --graph.")

    @property
    def _is_from_earlier_release(self) -> bool:
        return self.info.version <= earlier_release.LAST_VERSION

    def stored_training_graph(self) -> TrainingGraph:
        if self._is_from_earlier_release:
            return earlier_release.training_graph_from_predictions(self.folder / PREDICTIONS_FILE, self.info.graph)
        return TrainingGraph.read(self.folder)

    def _training_graph(self, config: Plan, cache: Location) -> TrainingGraph:
        if self._is_from_earlier_release:
            with suppress(InputError):
                return self.info.task.training_graph(self._find_training_graph(config, cache), self.info.config)
        return self.stored_training_graph()

    def _for_another_graph(self) -> Self:
        if not self._is_from_earlier_release:
            return self
        predictor = self.load(earlier_release.serving_folder(self.folder))
        if changes := earlier_release.without_stages(dict(predictor.info.config)):
            config = predictor.info.config.model_copy(update=changes)
            info = predictor.info.model_copy(update={"config": config, "calibration": None})
            return replace(predictor, info=info, keeps_thresholds=False)
        return predictor

    def _has_swapped_types(self, graph: GraphInfo) -> bool:
        """Whether its edge table lists the two types of a bipartite graph in the other order."""
        if graph.node_types:
            return False
        trained = type_names(self.info.graph)
        own = type_names(graph)
        return not any(map(same_name, trained, own)) and any(map(same_name, trained[::-1], own))

    def as_trained_sides(self, store: GraphStore) -> np.ndarray | None:
        sides = store.types()
        if sides is None or not self._has_swapped_types(store.info):
            return sides
        return np.where(sides == NO_SIDE, NO_SIDE, 1 - sides)

    def _check_shared_nodes(self, match: Match, graph: GraphInfo) -> None:
        """Without any of its nodes, a model with node embeddings has only the known labels left to go by."""
        config = self.info.config
        shared = int(match.shared.sum())
        if shared and not self.info.graph.graphs:
            log.info(
                "%s of the %s nodes of %s were in the training graph", f"{shared:,}", f"{graph.nodes:,}", graph.name
            )
        if shared or not self.info.task.has_embeddings(config):
            return
        how = "by their ids" if graph.encoding else "by their numbers, where new nodes are appended to the old ones"
        message = (
            f"This model has learned an embedding for each node of {self.info.graph.name}, and finds them {how}. But "
            f"{graph.name} has none of those nodes. For unrelated graphs, train again with --inductive."
        )
        if not self.info.task.reads_labels(config):
            raise InputError(message)
        log.warning("%s", message)
