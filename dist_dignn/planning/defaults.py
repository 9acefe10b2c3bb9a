"""The settings whose defaults depend on the graph."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from dist_dignn.config import PAIR_SETTINGS, Plan, asks_for_neighbors, sampled_hops
from dist_dignn.graph.info import GraphInfo
from dist_dignn.models.registry import find_spec
from dist_dignn.tasks import task_of

GRAPHS_A_BATCH = 128
WITH_A_TABLE = {"label_inputs": 0.5, "linear_path": 0.7, "weight_decay": 1e-4}
"""What comes with the ``table`` encoder, unless it is set."""


def fit_to_graph(config: Plan, graph: GraphInfo, earlier: Plan | None = None) -> Plan:
    """Decide the settings that are ``auto``. A run that is resumed keeps the encoder that it was ``earlier`` given."""
    encoder: str = config.encoder
    given = config.model_fields_set
    task = task_of(graph)
    own = dict(task.spec(config).defaults(config, graph))
    own["edge_features"] = earlier.edge_features if earlier else graph.edge_features > 0
    own["matched_negatives"] = earlier.matched_negatives if earlier else graph.pair_task == "link"
    config = config.model_copy(update={key: own[key] for key in own.keys() - config.model_fields_set})
    config = _without(config, unsupported_settings(config, graph).keys() & own.keys() - given)
    if encoder == "auto" and (earlier is None or earlier.model != config.model):
        spec = task.spec(config)
        encoder = spec.default_encoder(config, graph) if spec.default_encoder else spec.encoders[0]
    elif encoder == "auto" and earlier:
        encoder = earlier.encoder
    batch_size = config.batch_size or (GRAPHS_A_BATCH if graph.graphs else None)
    metric = config.metric if config.metric != "auto" else earlier.metric if earlier else task.default_metric
    weights = config.class_weights
    if isinstance(weights, dict):
        spellings = {name.lower(): name for name in graph.classes}
        weights = {
            name if name in graph.classes else spellings.get(name.lower(), name): w for name, w in weights.items()
        }
    fitted = config.model_copy(
        update={"encoder": encoder, "metric": metric, "class_weights": weights, "batch_size": batch_size}
    )
    if encoder == "table":
        fitted = fitted.model_copy(update=with_a_table(fitted, graph))
    if config.batch_size and "sampler" not in given:
        fitted = fitted.model_copy(update={"sampler": earlier.sampler if earlier else _sampler(config, fitted, graph)})
    # A preset must not stand in the way of the user's own encoder, model or graph.
    if config.preset in (None, "none"):
        return fitted
    return _without(fitted, unsupported_settings(fitted, graph).keys() - {"sampler"})


def _sampler(asked: Plan, fitted: Plan, graph: GraphInfo) -> str:
    """Parts, where the default fanout would cut the model short."""
    if asks_for_neighbors(asked) or unsupported_settings(fitted.model_copy(update={"sampler": "parts"}), graph):
        return "neighbors"
    model = task_of(graph).build_model(fitted, torch.empty(0, dtype=torch.int64), 0)
    return "parts" if model.reach() > sampled_hops(fitted) else "neighbors"


def _against_parts(config: Plan, graph: GraphInfo) -> str | None:
    if graph.graphs:
        return f"{graph.name} is a set of graphs, whose batches are whole graphs"
    if graph.cut_times and not graph.pair_task:
        return "the parts are cut by edges from after a split's date"
    if graph.pair_task:
        return "a batch of pairs samples the neighbors of their ends"
    if not config.batch_size:
        return "it makes batches, and no --batch-size is given"
    if not task_of(graph).spec(config).takes_parts:
        return f"{config.model} cannot hold the nodes outside a batch"
    return None


def with_a_table(config: Plan, graph: GraphInfo) -> dict[str, Any]:
    """The changes that give ``config`` the ``table`` encoder, and as much of what comes with it as fits."""
    changes = {"encoder": "table", **{key: WITH_A_TABLE[key] for key in WITH_A_TABLE.keys() - config.model_fields_set}}
    unfit = unsupported_settings(config.model_copy(update=changes), graph)
    return {key: value for key, value in changes.items() if key not in unfit}


def unsupported_settings(config: Plan, graph: GraphInfo) -> dict[str, str]:
    """The optional parts that this model or graph cannot have, by their setting, and why not."""
    found = {}
    task = task_of(graph)
    if config.head not in task.spec(config).heads:
        found["head"] = "Only dignn and dignn-rw have the contrast head, and only for nodes. Choose another head."
    for key in ("label_inputs", "known_labels", "label_propagation", "linear_path"):
        if getattr(config, key) and (not (task.labels_nodes and task.objective.one_class_each) or graph.graphs):
            found[key] = f"{key} needs one graph whose nodes have one class each. Leave it out."
    if config.known_labels and not task.spec(config).counts_labels:
        found["known_labels"] = f"{config.model} counts no known_labels. Leave it out, or try label_inputs."
    if graph.cut_times and not graph.pair_task:
        whole = {"label_propagation": True, "linear_path": config.linear_path, "layout": "channels"}
        for key, value in whole.items():
            if value and getattr(config, key) == value:
                found[key] = f"{key}={value} would read the edges from after a split's date. Leave it out."
        if config.encoder == "ax":
            found["encoder"] = "encoder=ax would read the edges from after a split's date. Choose another."
    if config.edge_features and not graph.edge_features:
        found["edge_features"] = f"The edges of {graph.name} have no features. Import it with --edge-features."
    elif config.edge_features and not task.spec(config).edge_features:
        found["edge_features"] = f"{config.model} reads no edge_features. Leave it out, or choose another model."
    for key in () if graph.pair_task else PAIR_SETTINGS:
        if getattr(config, key) != Plan.model_fields[key].default:
            found[key] = f"{key} is a setting of --task link and --task edge. Leave it out."
    if graph.pair_task and config.layout == "channels":
        found["layout"] = "Each fold of the edges is another graph, so layout=channels does not apply. Leave it out."
    if config.sampler == "parts" and (reason := _against_parts(config, graph)):
        found["sampler"] = f"sampler=parts does not apply: {reason}. Leave it out."
    if config.sampler == "parts" and config.label_inputs:
        found["label_inputs"] = "With sampler=parts, label_inputs would show a node its own label. Leave one out."
    if config.linear_path and config.class_weights != "none":
        found["linear_path"] = "linear_path counts all classes alike. Leave it or class_weights out."
    if config.label_inputs and not (config.encoder in ("neighbors", "table") or task.spec(config).takes_labels):
        found["label_inputs"] = (
            "label_inputs needs dignn-deep, gcn, sage or gat; or dignn or dignn-rw with encoder=neighbors or table."
        )
    return found


def varied(config: Plan, settings: Mapping[str, Any], graph: GraphInfo) -> Plan:
    """A trial's settings. The encoder that was decided for one kind of model is decided anew for another."""
    model = settings.get("model", config.model)
    alike = model == config.model or all("neighbors" in find_spec(name).encoders for name in (model, config.model))
    # What is at its default stays open, for a trial that brings the table.
    kept = config.model_dump(exclude_defaults=config.encoder != "table")
    kept |= config.model_dump(include={"sampler", "edge_features", "matched_negatives"})
    own = task_of(graph).spec(config).defaults(config, graph)
    if model == config.model:
        kept |= config.model_dump(include=set(own))
    else:
        kept = {key: value for key, value in kept.items() if (key, value) not in own.items()}
    if "model" in settings:
        kept.pop("embeddings", None)
    trial = fit_to_graph(Plan.checked({**kept, **({} if alike else {"encoder": "auto"}), **settings}), graph)
    return _without(trial, unsupported_settings(trial, graph).keys() - settings.keys())


def _without(config: Plan, keys: Iterable[str]) -> Plan:
    return config.model_copy(update={key: Plan.model_fields[key].default for key in keys})
