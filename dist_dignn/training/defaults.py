"""The settings whose defaults depend on the graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from dist_dignn.config import METRICS, Config
from dist_dignn.data.info import GraphInfo
from dist_dignn.spellings import DIGNN

GRAPHS_A_BATCH = 128
WITH_A_TABLE = {"label_inputs": 0.5, "linear_path": 0.7, "weight_decay": 1e-4}
"""What comes with the ``table`` encoder, unless it is set."""


def fit_to_graph(config: Config, graph: GraphInfo, earlier: Config | None = None) -> Config:
    """Decide the settings that are ``auto``. A run that is resumed keeps the encoder that it was ``earlier`` given."""
    encoder: str = config.encoder
    if encoder == "auto" and (earlier is None or earlier.model != config.model):
        # Without features, only a row of its own can tell a node from any other of its degree.
        table = config.model == "linkx" or (config.model in DIGNN and graph.featureless and not config.inductive)
        encoder = "linkx" if table else "neighbors" if config.model in DIGNN and not graph.graphs else "mlp"
    elif encoder == "auto" and earlier:
        encoder = earlier.encoder
    batch_size = config.batch_size or (GRAPHS_A_BATCH if graph.graphs else None)
    metric = METRICS[graph.task][0] if config.metric == "auto" else config.metric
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
    # A preset must not stand in the way of the user's own encoder, model or graph.
    return fitted if config.preset in (None, "none") else _without(fitted, misfits(fitted, graph))


def with_a_table(config: Config, graph: GraphInfo) -> dict[str, Any]:
    """The changes that give ``config`` the ``table`` encoder, and as much of what comes with it as fits."""
    changes = {"encoder": "table", **{key: WITH_A_TABLE[key] for key in WITH_A_TABLE.keys() - config.model_fields_set}}
    unfit = misfits(config.model_copy(update=changes), graph)
    return {key: value for key, value in changes.items() if key not in unfit}


def misfits(config: Config, graph: GraphInfo) -> dict[str, str]:
    """The optional parts that this model or graph cannot have, by their setting, and why not."""
    found = {}
    if config.head == "contrast" and (config.model not in DIGNN or graph.graph_level):
        found["head"] = "Only dignn and dignn-rw have the contrast head, and only for nodes. Choose another head."
    for key in ("label_inputs", "linear_path"):
        if getattr(config, key) and (graph.task != "classification" or graph.graphs):
            found[key] = f"{key} needs one graph whose nodes have one class each. Leave it out."
    if config.linear_path and config.class_weights != "none":
        found["linear_path"] = "linear_path counts all classes alike. Leave it or class_weights out."
    if config.label_inputs and config.encoder not in ("neighbors", "table"):
        found["label_inputs"] = "label_inputs needs dignn or dignn-rw, with encoder=neighbors or encoder=table."
    return found


def varied(config: Config, settings: Mapping[str, Any], graph: GraphInfo) -> Config:
    """A trial's settings. The encoder that was decided for one kind of model is decided anew for another."""
    model = settings.get("model", config.model)
    alike = model == config.model or {model, config.model} <= set(DIGNN)
    # What is at its default stays open, for a trial that brings the table.
    kept = config.model_dump(exclude_defaults=config.encoder != "table")
    trial = fit_to_graph(Config.checked({**kept, **({} if alike else {"encoder": "auto"}), **settings}), graph)
    return _without(trial, misfits(trial, graph).keys() - settings.keys())


def _without(config: Config, keys: Iterable[str]) -> Config:
    return config.model_copy(update={key: Config.model_fields[key].default for key in keys})
