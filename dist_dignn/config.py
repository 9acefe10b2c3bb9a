"""The settings of a run. Later sources win: the defaults here, a preset, a config file, then the arguments."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dist_dignn.errors import InputError, suggest
from dist_dignn.settings import Settings
from dist_dignn.spellings import as_list, as_metric, as_model, as_tags, as_weights, check_fanout, check_registry_name

TABLES = ("linkx", "table")
"""The encoders that learn a row for each node."""
ONE_HOP = ("neighbors", *TABLES)
"""Those that multiply by A in every pass."""
LOWER_IS_BETTER = ("rmse", "mae")
Metric = Literal[
    "auto",
    "accuracy",
    "macro_f1",
    "micro_f1",
    "roc_auc",
    "pr_auc",
    "rmse",
    "mae",
    "r2",
    "hits_at_10",
    "hits_at_20",
    "hits_at_50",
    "hits_at_100",
    "mrr",
]
PAIR_SETTINGS = ("embeddings", "signatures", "negatives", "hard_negatives", "matched_negatives")
PLACEMENT = frozenset(
    {"workers", "threads", "gpus", "address", "backend", "partitioner", "data_root", "experiment", "preset"}
    | {
        "timeout",
        "max_failures",
        "checkpoint_seconds",
        "eval_memory",
        "exchange",
        "layout",
        "run_name",
        "tags",
        "registered_model",
    }
)
"""The settings that do not decide what is learned, and so may change when a run is resumed."""
Fanout = Annotated[int, Field(lt=2**31), AfterValidator(check_fanout)]


class Plan(Settings):
    # The model
    model: Annotated[str, BeforeValidator(as_model)] = "dignn"
    preset: str | None = None
    encoder: Literal["auto", "mlp", "neighbors", "ax", "linkx", "table"] = "auto"
    label_inputs: float = Field(0, ge=0, lt=1)
    label_propagation: bool = False
    linear_path: float = Field(0, ge=0, lt=1)
    linear_features: float = Field(1, ge=0, le=1e6)
    laplacian: Literal["neural", "random_walk", "normalized", "unnormalized"] | None = None
    hidden: int = Field(64, ge=1, le=2**14)
    mu: float = Field(2.1, gt=0, le=1e30)
    dropout: float = Field(0.5, ge=0, lt=1)
    normalize_features: bool = False
    undirected: bool = False
    inductive: bool = False
    head: Literal["linear", "contrast", "residual"] = "linear"
    layers: int | None = Field(None, ge=1, le=10_000)
    alpha: float | None = Field(None, gt=0, le=1)
    residual: bool = False
    norm: Literal["none", "batch", "layer"] = "none"
    convolution: Literal["gcn", "sage", "gat"] = "sage"
    ranges: int = Field(3, ge=0, le=64)
    learn_mu: bool = True
    edge_features: bool = False
    known_labels: bool = False
    lasso: float = Field(3e-3, ge=0, le=1e3)

    # Links and edges
    embeddings: bool = True
    signatures: int = Field(1024, ge=8, le=2**14)
    negatives: int = Field(4, ge=1, le=1000)
    hard_negatives: float = Field(0.5, ge=0, lt=1)
    matched_negatives: bool = False

    # GIND and IGNN
    fixed_point: Literal["auto", "damped", "anderson"] = "auto"
    iterations: int | None = Field(None, ge=1)
    gradient: Literal["auto", "phantom", "implicit"] = "auto"
    gradient_iterations: int = Field(4, ge=1)
    implicit_lr: float | None = Field(None, gt=0, le=1e30)
    implicit_weight_decay: float | None = Field(None, ge=0, le=1e30)
    implicit_dropout: float = Field(0, ge=0, lt=1)
    double: bool = True
    rescale: bool = True
    self_loops: bool = False
    edge_norm: bool = True
    regularizer: Literal["none", "laplacian", "decorrelation"] = "none"
    regularizer_weight: float = Field(0.1, ge=0, le=1e30)

    # The solver
    solver: Literal["auto", "jacobi", "chebyshev", "cg", "elimination", "picard"] = "auto"
    tol: float = Field(1e-4, gt=0, lt=1)
    max_sweeps: int = Field(10_000, ge=1)
    picard_iterations: int = Field(10, ge=1)
    picard_threshold: float = Field(1e-6, gt=0, lt=1)

    # Training
    epochs: int = Field(300, ge=1)
    patience: int = Field(100, ge=0)
    lr: float = Field(0.01, gt=0, le=1e30)
    weight_decay: float = Field(1e-5, ge=0, le=1e30)
    optimizer: Literal["adam", "adamw"] = "adam"
    schedule: Literal["constant", "cosine"] = "constant"
    clip_norm: float | None = Field(None, gt=0, le=1e30)
    task: Literal["classification", "multilabel", "regression", "link", "edge"] | None = None
    metric: Annotated[Metric, BeforeValidator(as_metric)] = "auto"
    class_weights: Annotated[Literal["none", "balanced"] | dict[str, float], BeforeValidator(as_weights)] = "none"
    splits: int = Field(1, ge=1)
    seed: int = Field(0, ge=0)
    dtype: Literal["float32", "float64"] = "float32"
    matmul: Literal["exact", "bfloat16"] = "exact"
    eval_every: int = Field(1, ge=1)
    eval_memory: float = Field(1024, gt=0, le=2**30)

    # Mini-batches
    batch_size: int | None = Field(None, ge=1, lt=2**31)
    sampler: Literal["neighbors", "parts"] = "neighbors"
    fanout: Annotated[tuple[Fanout, ...], BeforeValidator(as_list), Field(min_length=1)] = (10, 10)
    table_fanout: Fanout = 64

    # Where it runs
    backend: Literal["auto", "numba", "triton", "torch", "torch_sparse"] = "auto"
    exchange: Literal["plain", "overlap", "16bit", "8bit"] = "plain"
    layout: Literal["auto", "rows", "channels"] = "auto"
    workers: int = Field(1, ge=1)
    threads: int | None = Field(None, ge=1, le=1024)
    gpus: float | None = Field(None, ge=0, le=1)
    address: str | None = None
    partitioner: Literal["auto", "metis", "streaming"] = "auto"
    checkpoint_seconds: float = Field(60, ge=0)
    max_failures: int = Field(3, ge=0)
    timeout: int = Field(1800, ge=1, le=10**7)
    data_root: str | None = None

    # In MLflow
    experiment: str = Field("dist-dignn", min_length=1)
    run_name: str | None = Field(None, min_length=1, max_length=250)
    tags: Annotated[dict[str, str], BeforeValidator(as_tags)] = Field({}, max_length=80)
    registered_model: Annotated[str, AfterValidator(check_registry_name)] | None = None


def asks_for_neighbors(config: Plan) -> bool:
    """Whether the user has chosen neighbor sampling, by its name or by a fanout."""
    named = config.model_fields_set & {"sampler", "fanout", "table_fanout"}
    return bool(config.batch_size and named and config.sampler == "neighbors")


def sampled_hops(config: Plan) -> int:
    return len(config.fanout) + (config.encoder in ONE_HOP)


def tie_to_graph(config: Plan) -> str | None:
    """Why a model of these settings is transductive, if it is."""
    tied = config.encoder in TABLES and config.embeddings
    return f"The {config.encoder} encoder learns a row for each node" if tied else None


def reads_labels(config: Plan) -> bool:
    return config.label_inputs > 0 or config.known_labels


def check_inductive(config: Plan) -> None:
    if config.inductive and (tie := tie_to_graph(config)):
        raise InputError(f"{tie}, so it is not inductive. Use neighbors, mlp or ax.")
    for key in ("linear_path", "label_propagation"):
        if config.inductive and getattr(config, key):
            raise InputError(f"{key} learns a row for each node, so it is not inductive. Leave it out.")


def resolve_config(
    data_set: str | None, file: str | os.PathLike[str] | None, given: Mapping[str, Any], earlier: Plan | None = None
) -> Plan:
    """A data set brings the preset of its name, unless ``preset`` names another, or is ``none`` or ``paper``.

    A run that is resumed keeps what its preset said ``earlier``, perhaps in another release.
    """
    from_file = _read(Path(file)) if file else {}
    values = {**from_file, **given}
    if isinstance(from_file.get("tags"), Mapping) and isinstance(given.get("tags"), Mapping):
        values["tags"] = {**from_file["tags"], **given["tags"]}
    values = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}
    chosen = Plan.checked(values)
    if "fanout" in values and chosen.batch_size is None:
        raise InputError("fanout applies to sampled training only. Give --batch-size too, or leave the fanout out.")
    if chosen.sampler == "parts" and chosen.fanout != Plan.model_fields["fanout"].default:
        raise InputError("sampler=parts takes every neighbor, and so has no fanout. Leave one of the two out.")
    presets = preset_files(chosen.model)
    data_set = None if chosen.task in ("link", "edge") else data_set  # The presets are for the nodes' labels.
    name = chosen.preset.lower() if chosen.preset else data_set if data_set in presets else "none"
    if name not in ("none", "paper", *presets):
        raise InputError(f"Unknown preset {chosen.preset!r}. {suggest(name, ['none', 'paper', *presets])}")
    published = [each for each in presets if name == "paper" and _read(presets[each]).keys() - {"tuned"}]
    if name == "paper" and data_set not in published:
        raise InputError(
            f"The paper has settings only for {', '.join(sorted(published))}. Give GRAPH by one of these names."
            if published
            else f"The papers give no settings for {chosen.model}. Leave the preset out."
        )
    preset = {} if name == "none" else _read(presets[str(data_set) if name == "paper" else name])
    tuned = preset.pop("tuned", {})
    if chosen.solver == "picard":
        tuned.pop("mu", None)  # The paper's iteration diverges at the small μ that the exact solvers allow.
    preset |= {} if name == "paper" else tuned
    if earlier and (earlier.preset, earlier.model) == (name, chosen.model):
        preset |= {key: getattr(earlier, key) for key in preset if key != "epochs"}
    check_inductive(chosen)
    if chosen.inductive:
        preset |= {"label_inputs": 0, "linear_path": 0} | ({"encoder": "ax"} if preset.get("encoder") in TABLES else {})
    return Plan.checked({**preset, **values, "preset": name})


def _read(file: Any) -> dict[str, Any]:
    from dist_dignn.yaml_files import read_config  # Here, since ``benchmarks.gpu`` runs without PyYAML.

    return read_config(file)


def preset_files(model: str) -> dict[str, Any]:
    """Each holds a paper's settings, and under ``tuned`` what we have changed."""
    folder = resources.files("dist_dignn") / "presets" / model
    files = folder.iterdir() if folder.is_dir() else ()
    return {file.name.removesuffix(".yaml"): file for file in files if file.name.endswith(".yaml")}
