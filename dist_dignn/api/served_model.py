"""How a stored model meets a graph: its own, which must be found, or another, which must be made to fit."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dist_dignn.api.inputs import open_for
from dist_dignn.config import PLACEMENT, Plan, reads_labels, tie_to_graph
from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.block import TRAIN, is_labelled
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import TYPE, type_names
from dist_dignn.graph.sources import data_set_name
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE, GraphStore
from dist_dignn.ingest.node_lookup import same_name
from dist_dignn.ingest.recode import recode
from dist_dignn.ingest.recode_edges import differs_in_edges
from dist_dignn.prediction.model_store import INDUCTIVE_FOLDER, ModelInfo
from dist_dignn.prediction.predictions import PREDICTIONS_FILE
from dist_dignn.storage import Location

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedModel:
    folder: Location
    info: ModelInfo

    def placed(self, settings: dict[str, Any]) -> Plan:
        """The model's settings, but not those of the machines that it was trained on."""
        if unknown := settings.keys() - PLACEMENT:
            raise InputError(f"{min(unknown)!r} is no setting for prediction. {suggest(min(unknown), PLACEMENT)}")
        kept = self.info.config.model_dump(exclude={*PLACEMENT, "batch_size", "sampler"} - {"data_root"})
        return Plan.checked(
            kept | {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
        )

    def open(
        self, graph: Any, config: Plan, cache: Location, allow_drift: bool
    ) -> tuple["ServedModel", GraphStore, GraphStore]:
        """The model that serves the graph; the graph as it was given; and as the model must see it."""
        trained = self.info.graph
        task = trained.task if self.info.objective.amounts and not trained.pair_task else None
        given = self._own_graph(config, cache) if graph is None else open_for(config, graph, cache, task)
        if self.is_own(given.info) and not (config.edge_features and differs_in_edges(given.info, trained)):
            return self, given, given
        if self.is_own(given.info, edge_table=False):
            return self, given, recode(given, trained, cache, config.edge_features, allow_drift=allow_drift)
        model = self._runner_up() if tie_to_graph(config) else self
        if (own := model.info.config).linear_path or own.label_propagation:
            part = "linear path" if own.linear_path else "label propagation"
            log.warning("The model's %s knows only %s, so its network answers alone.", part, trained.name)
        store = recode(given, trained, cache, config.edge_features, allow_drift=allow_drift)
        return replace(model, info=model.info.of_network()), given, store

    def _runner_up(self) -> "ServedModel":
        trained = self.info.graph
        folder = self.folder / INDUCTIVE_FOLDER
        if not ModelInfo.is_in(folder):
            raise InputError(
                f"This model learned a row for each node of {trained.name}, so it cannot predict on another graph. "
                "Train it again with --inductive."
            )
        log.warning(
            "This model learned a row for each node of %s, so on another graph its runner-up answers, which was "
            "trained briefly and scored lower. For a fully trained one, train with --inductive.",
            trained.name,
        )
        return ServedModel(folder, ModelInfo.read(folder))

    def is_own(self, graph: GraphInfo, *, edge_table: bool = True) -> bool:
        """Whether it is the graph that was trained on. Of its ``edge_table``, what the model reads counts."""
        trained = self.info.graph
        read = self.info.config.edge_features
        if edge_table and (read or trained.pair_task):
            return self.is_own(graph, edge_table=False) and graph.identity(True) == trained.identity(True)
        return graph.fingerprint == trained.fingerprint and (graph.encoding and graph.encoding.columns) == (
            trained.encoding and trained.encoding.columns
        )

    def _own_graph(self, config: Plan, cache: Location) -> GraphStore:
        trained = self.info.graph
        changed = None
        run = self.folder.parent
        for place in self.info.graph_places or [trained.name]:
            relative = place.startswith(".")
            if relative and not run.is_local:
                continue
            place = os.path.normpath(os.path.join(run.uri, place)) if relative else place
            if data_set_name(place) or GraphInfo.is_in(Location.of(place)) or Location.of(place).is_file():
                if self.is_own((store := open_for(config, place, cache, None)).info):
                    return store
                changed = changed or place
        if changed:
            raise InputError(
                f"{changed} is no longer the graph that the model was trained on. "
                f"To predict on it as it is now, pass --graph {changed}."
            )
        raise InputError(f"The graph that the model was trained on ({trained.name}) is not found. Pass it as --graph.")

    def shown(self, given: GraphStore, store: GraphStore) -> np.ndarray | None:
        """On another graph, the weight of each node's label. ``store`` is that graph in the model's classes.

        Where more are known than in training, each counts for less, so that the probabilities keep their level.
        """
        if not reads_labels(self.info.config) or self.is_own(given.info):
            return None
        pieces = [(is_labelled(block.labels), block.roles[:, 0] == TRAIN) for _, block in store.blocks()]
        labelled, training = map(np.concatenate, zip(*pieces, strict=True))
        old = ~self.groups(given, given.ids()).get("new", np.ones(len(labelled), bool))
        by_split = (given.info.encoding and given.info.encoding.splits) or not old.any()
        if not (shown := labelled & (training if by_split else old)).any():
            log.warning("The model reads known labels, but %s gives it none. Import it with --label.", given.info.name)
        else:
            whose = "training nodes" if by_split else "nodes that it was trained with"
            log.info("The model reads the labels of %s %s, and is not scored on those", f"{shown.sum():,}", whose)
        trained = self.info.graph
        return shown * min(1, trained.splits[0].train / trained.nodes / max(shown.mean(), 1e-30))

    def groups(self, given: GraphStore, ids: pa.Array) -> dict[str, np.ndarray]:
        """Another graph is scored on all of its labelled nodes, and apart from that on those that are new."""
        groups = {"all": np.ones(len(ids), bool)}
        if not self.info.graph.encoding or (stored := self._stored("id")) is None:
            return groups
        known = stored["id"].cast(pa.large_string())
        ids = ids.cast(pa.large_string())
        old = pc.is_in(ids, known).to_numpy(zero_copy_only=False)
        if TYPE in stored.column_names and (sides := given.sides()) is not None:
            stored_sides = self._sides_in(given, stored[TYPE])
            for side in (SOURCE_SIDE, TARGET_SIDE):
                of_type = pc.is_in(ids, known.filter(stored_sides != 1 - side)).to_numpy(zero_copy_only=False)
                old = np.where(sides == side, of_type, old)
        return groups | {"new": ~old}

    def labelled_side(self, given: GraphStore) -> int | None:
        """The side of a bipartite graph that the model has learned to label, if its predictions tell of only one."""
        if not given.info.side_checksums or (stored := self._stored("split")) is None:
            return None
        if TYPE not in stored.column_names:
            return None
        labelled = self._sides_in(given, stored[TYPE].filter(stored["split"].is_valid()))
        found = np.setdiff1d(labelled, [NO_SIDE])
        return int(found[0]) if len(found) == 1 else None

    def _stored(self, column: str) -> pa.Table | None:
        """A column of the predictions for the model's own graph, and their ``type`` if they have one."""
        if not (self.folder / PREDICTIONS_FILE).is_file():
            return None
        with (self.folder / PREDICTIONS_FILE).open() as source:
            file = pyarrow.parquet.ParquetFile(source)
            return file.read([name for name in (column, TYPE) if name in file.schema_arrow.names])

    def _sides_in(self, given: GraphStore, types: pa.ChunkedArray) -> np.ndarray:
        """The sides that the model's ``types`` have in a graph, whose edge table may list them in the other order."""
        trained = type_names(self.info.graph)
        own = type_names(given.info)
        swapped = not any(map(same_name, trained, own)) and any(map(same_name, trained[::-1], own))
        order = pa.array(trained[::-1] if swapped else trained)
        return pc.index_in(types, order).fill_null(NO_SIDE).to_numpy()
