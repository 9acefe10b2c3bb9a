"""The MLflow signature of a model's pyfunc.

MLflow's server parses a request by the signature's inputs, so only with them does the text ``007`` stay an id of its
own. But it also casts to them: under an integer input, a JSON id of 7.5 would become node 7, and a float above 2⁵³
another node, before the model sees either. So inputs are declared for ids that are text, and integer ids reach the
model as they were sent. MLflow drops every column that is not declared, so all that the model reads or refuses are.
"""

import pyarrow as pa
import pyarrow.compute as pc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.node_types import ENDS, TYPE_COLUMNS, type_names
from dist_dignn.prediction.model_store import ModelInfo

PARSED = r"(?i)^\s*([-+]?[\d.]+(e[-+]?\d+)?|true|false|[-+]?inf(inity)?)\s*$"
"""Text that pandas reads from a CSV file as a number or a truth value."""
USUAL_ENDS = (*ENDS, "from", "to", "src", "dst")


def lookup_inputs(model: ModelInfo) -> dict[str, list[str]]:
    """The names that the pyfunc of a node model knows: of the id columns, the node types, and the features."""
    graph = model.graph
    types = list(type_names(graph)) if model.task.has_node_types else []
    imported = model.task.id_column
    features = [column.name for column in _features(model)] + ([] if graph.encoding else ["x", "features"])
    ids = dict.fromkeys([imported or "id", "id", *types])
    return {"ids": list(ids), "types": types, "features": features}


def signature_of(model: ModelInfo, ids: pa.Array, predictions: pa.Schema) -> ModelSignature:
    """``ids`` are those of the model's graph, and ``predictions`` the columns that the model has stored for it."""
    if model.graph.history:
        return ModelSignature(
            None, Schema([ColSpec(_mlflow_type(f.type), f.name) for f in predictions if f.name != "split"])
        )
    if "id" in predictions.names:
        outputs = [ColSpec(_mlflow_type(field.type), field.name) for field in predictions]
        return ModelSignature(_node_inputs(model, predictions.field("id").type), Schema([*outputs]))
    held_out_only = "label", "split"
    outputs = [
        ColSpec(_mlflow_type(field.type), field.name) for field in predictions if field.name not in held_out_only
    ]
    params = ParamSchema([ParamSpec("allow_drift", DataType.boolean, False), ParamSpec("top_k", DataType.long, 0)])
    return ModelSignature(_pair_inputs(model, ids), Schema([*outputs]), params)


def _features(model: ModelInfo) -> list[ColumnEncoding]:
    graph = model.graph
    of_types = graph.node_types[graph.examples.types[0]].columns if graph.examples else []
    return [*(graph.encoding.columns if graph.encoding else []), *of_types, *_edge_features(model)]


def _edge_features(model: ModelInfo) -> list[ColumnEncoding]:
    return model.graph.edge_table.columns if model.graph.edge_table and model.config.edge_features else []


def _node_inputs(model: ModelInfo, id_type: pa.DataType) -> Schema | None:
    if pa.types.is_integer(id_type):
        return None
    known = lookup_inputs(model)
    # MLflow turns a list into a table whose columns are numbered. One with a second column must be seen, to be refused.
    return _inputs([0, 1, *known["ids"], *(TYPE_COLUMNS if known["types"] else ())], _features(model))


def _pair_inputs(model: ModelInfo, ids: pa.Array) -> Schema | None:
    edges = model.task.query_columns()
    features = edges.columns if model.config.edge_features else []
    times = [edges.time] if edges.time else []
    if pa.types.is_integer(ids.type):
        return None
    # MLflow refuses integers where a signature says double. So columns are declared only if the ids need a signature.
    if (features or times) and not pc.any(pc.match_substring_regex(ids, PARSED)).as_py():
        return None
    types = TYPE_COLUMNS if model.graph.side_checksums else ()
    return _inputs([0, "id", *type_names(model.graph), *model.graph.end_names, *USUAL_ENDS, *types, *times], features)


def _inputs(texts: list[str | int], features: list[ColumnEncoding]) -> Schema:
    """All are optional, since a request has its ids under one of several names."""
    kinds = dict.fromkeys(texts, DataType.string)
    for column in features:
        kinds.setdefault(column.name, DataType.double if column.kind == "number" else DataType.string)
    return Schema([ColSpec(kind, name, required=False) for name, kind in kinds.items()])  # type: ignore[arg-type]


def _mlflow_type(kind: pa.DataType) -> DataType | Array:
    if pa.types.is_nested(kind):
        return Array(_mlflow_type(kind.value_type))
    if pa.types.is_boolean(kind):
        return DataType.boolean
    if pa.types.is_integer(kind):
        return DataType.long
    if pa.types.is_timestamp(kind):
        return DataType.datetime
    return DataType.double if pa.types.is_floating(kind) else DataType.string
