"""How a model up to version 4 predicts on another graph. It lacks what its stages have fitted, and its nodes' ids."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from dist_dignn.graph.block import ROLE_NAMES, UNUSED
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import TYPE, type_names
from dist_dignn.graph.store import NO_SIDE
from dist_dignn.graph.training_graph import TrainingGraph
from dist_dignn.storage import Location

log = logging.getLogger(__name__)

LAST_VERSION = 4
RUNNER_UP = "inductive"
"""The folder of the model that served other graphs, if node embeddings had been selected."""
REMEDY = "Train it again, and the whole model predicts on any graph."


def serving_folder(folder: Location) -> Location:
    """That of the model which answers for another graph."""
    if not (folder / RUNNER_UP / "model.json").is_file():
        return folder
    log.warning(
        "This model is from an earlier release, so on another graph its runner-up answers, which was trained briefly "
        "and scored lower. %s",
        REMEDY,
    )
    return folder / RUNNER_UP


def without_stages(settings: dict[str, Any]) -> dict[str, Any]:
    """The changes to its settings under which the network answers alone, if it was blended with a stage."""
    if not (settings["linear_path"] or settings["label_propagation"]):
        return {}
    log.warning(
        "This model is from an earlier release, whose linear path and label propagation know only the training graph. "
        "So its network answers alone, and uncalibrated. %s",
        REMEDY,
    )
    return {"linear_path": 0, "label_propagation": False}


def lift_limits(norms: Iterable[Any]) -> None:
    """Its BatchNorms were scored without a limit on their channels."""
    for norm in norms:
        norm.most_rows = None


def training_graph_from_predictions(predictions: Location, trained: GraphInfo) -> TrainingGraph:
    """As much as the stored predictions tell, for a model whose training graph is not found."""
    known = TrainingGraph(trained.nodes, label_share=trained.splits[0].train / trained.nodes)
    if not (trained.encoding and predictions.is_file()):
        return known
    with predictions.open() as source:
        file = pyarrow.parquet.ParquetFile(source)
        table = file.read([name for name in ("id", "split", TYPE) if name in file.schema_arrow.names])
    if "id" not in table.column_names:
        return known
    roles = pc.index_in(table["split"], pa.array(["", *ROLE_NAMES.values()])).fill_null(UNUSED)
    sides = None
    if TYPE in table.column_names:
        sides = pc.index_in(table[TYPE], pa.array(type_names(trained))).fill_null(NO_SIDE).to_numpy().astype(np.int8)
    ids = table["id"].cast(pa.large_string()).combine_chunks()
    return TrainingGraph(len(ids), known.label_share, ids, sides=sides, roles=roles.to_numpy().astype(np.int8))
