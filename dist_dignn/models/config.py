"""The settings of the network."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from dist_dignn.needs import Need, Needs
from dist_dignn.settings import Settings
from dist_dignn.spellings import as_head, as_model

WITH_EMBEDDINGS = ("linkx", "table")
"""The encoders that learn an embedding for each node."""
ONE_HOP = ("neighbors", *WITH_EMBEDDINGS)
"""The encoders that multiply by A in every pass."""


class SolverConfig(Settings):
    """The linear implicit layer and its solver."""

    laplacian: Literal["neural", "random_walk", "normalized", "unnormalized"] | None = None
    mu: float = Field(2.1, gt=0, le=1e30)
    solver: Literal["auto", "jacobi", "chebyshev", "cg", "elimination", "picard"] = "auto"
    tol: float = Field(1e-4, gt=0, lt=1)
    train_tol: float | None = Field(None, gt=0, lt=1)
    max_sweeps: int = Field(10_000, ge=1)
    picard_iterations: int = Field(10, ge=1)
    picard_threshold: float = Field(1e-6, gt=0, lt=1)
    backend: Literal["auto", "numba", "triton", "torch", "torch_sparse"] = "auto"


class FixedPointConfig(Settings):
    """The nonlinear implicit layers, GIND and IGNN."""

    fixed_point: Literal["auto", "damped", "anderson"] = "auto"
    iterations: int | None = Field(None, ge=1)
    gradient: Literal["auto", "phantom", "implicit"] = "auto"
    gradient_iterations: int = Field(4, ge=1)
    implicit_dropout: float = Field(0, ge=0, lt=1)
    double: bool = True
    rescale: bool = True
    self_loops: bool = False
    edge_norm: bool = True
    regularizer: Literal["none", "laplacian", "decorrelation"] = "none"
    regularizer_weight: float = Field(0.1, ge=0, le=1e30)


class ModelConfig(SolverConfig, FixedPointConfig):
    """The encoder, the backbone and the head."""

    model: Annotated[str, BeforeValidator(as_model)] = "dignn"
    encoder: Literal["mlp", "neighbors", "ax", "linkx", "table"] = "mlp"
    head: Annotated[str, BeforeValidator(as_head)] = "linear"
    hidden: int = Field(64, ge=1, le=2**14)
    dropout: float = Field(0.5, ge=0, lt=1)
    bins: int = Field(0, ge=0, le=64)
    label_inputs: float = Field(0, ge=0, lt=1)
    known_labels: bool = False
    edge_features: bool = False
    layers: int | None = Field(None, ge=1, le=10_000)
    alpha: float | None = Field(None, gt=0, le=1)
    residual: bool = False
    norm: Literal["none", "batch", "layer"] = "none"
    convolution: Literal["gcn", "sage", "gat"] = "sage"
    ranges: int = Field(3, ge=0, le=64)
    learn_mu: bool = False
    lasso: float = Field(3e-3, ge=0, le=1e3)
    dtype: Literal["float32", "float64"] = "float32"
    matmul: Literal["exact", "bfloat16"] = "exact"


def input_needs(config: ModelConfig) -> Needs:
    """What the network's inputs need."""
    needs = {}
    if config.encoder != "mlp":
        needs["encoder"] = frozenset({Need.FEATURES})
    if config.encoder in WITH_EMBEDDINGS:
        needs["encoder"] = frozenset({Need.FEATURES, Need.SHARED_NODES})
    if config.bins:
        needs["bins"] = frozenset({Need.FEATURES})
    if config.label_inputs:
        needs["label_inputs"] = frozenset({Need.LABELLED_NODES})
    if config.known_labels:
        needs["known_labels"] = frozenset({Need.LABELLED_NEIGHBORS})
    if config.edge_features:
        needs["edge_features"] = frozenset({Need.EDGE_COLUMNS, Need.FEATURES})
    return needs
