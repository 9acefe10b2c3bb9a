"""DIGNN (Fu et al.), with the neural Laplacian: the paper's equations 17 to 19."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ONE_HOP, ModelConfig, SolverConfig
from dist_dignn.models.encoders import LinkxEncoder, one_hop_block, one_hop_layer
from dist_dignn.models.heads import Contrast, DeepHead, dense_layers
from dist_dignn.models.relational import relational
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import WHOLE, Block, Stack, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.kinds import kinds_of
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.solvers import ROAD_LIKE, SYMMETRIC_ONLY, Solver

BESIDE_A_TABLE = 0.3
"""The weight of a node's features. At 1, rare ones, such as a school's name, are memorized before embeddings form."""
GRAPH_DROPOUT = 0.5
TRAIN_TOL = 0.05
"""Dropout's noise is far above it."""
SETTINGS = frozenset(
    {"laplacian", "mu", "learn_mu", "solver", "tol", "train_tol", "max_sweeps", "picard_iterations", "picard_threshold"}
)
IN_BATCHES = {"mu": 1.0, "learn_mu": True}
"""A solve on a batch is cheap at any μ, and the random-walk Laplacian has no other way to learn how far to look."""


def _diffusion(config: ModelConfig, neural: bool) -> ImplicitDiffusion:
    picard = config.solver == "picard"
    return ImplicitDiffusion(
        config.hidden,
        config.mu,
        config.laplacian or ("neural" if neural else "random_walk"),
        config.picard_threshold if picard else config.tol,
        train_tol=None if picard else config.train_tol,
        learn_mu=config.learn_mu,
        solver=config.solver,
        max_sweeps=config.picard_iterations if picard else config.max_sweeps,
        backend=config.backend,
    )


def _diffusion_block(layer: ImplicitDiffusion, **parts: Any) -> Block:
    return Block(
        mixer=lambda x, batch, tiling: layer.solver_for(x, batch.graph, tiling.chunks()),
        hops=layer.mean_steps(),
        channelwise=layer.groups == 1,
        **parts,
    )


def _reads_labels(config: ModelConfig) -> bool:
    """They travel with the encoder's own messages."""
    return config.label_inputs > 0 and config.encoder in ("neighbors", "table")


class Dignn(Stack):
    """Encoder, dropout, Linear + ReLU, dropout, BatchNorm, implicit layer, BatchNorm, dropout, Linear.

    As in the authors' experiments, the random-walk model lacks the first dropout and the second BatchNorm.
    """

    head: nn.Linear

    def __init__(self, config: ModelConfig, shape: Shape, neural: bool) -> None:
        super().__init__()
        self.width = hidden = config.hidden
        labels = LabelLinear(shape.outputs, hidden, config.label_inputs) if _reads_labels(config) else None
        self.adjacency = one_hop_layer(config, shape, config.dropout if neural else 0, labels)
        self._feature_weight = BESIDE_A_TABLE if config.encoder == "table" else 1
        self.encoder = LinkxEncoder(shape.features, hidden, config.dropout) if config.encoder == "linkx" else None
        self.input_dropout = NodeDropout(config.dropout if neural else 0, "input")
        self.embed = FeatureLinear(hidden if self.encoder else shape.features, hidden)
        self.embed_dropout = NodeDropout(config.dropout, "embedding")
        self.embed_norm = BatchNorm(hidden)
        self.diffusion = _diffusion(config, neural)
        self._converges = config.solver != "picard"
        self.head_norm = BatchNorm(hidden) if neural and not shape.new_head else None
        self.head_dropout = NodeDropout(config.dropout, "head")
        self.head = nn.Linear(hidden, shape.outputs)
        self.contrast = Contrast(hidden) if config.head == "contrast" else None

    def blocks(self) -> list[Block]:
        encode = one_hop_block(self.adjacency, self._encode) if self.adjacency else Block(before=self._encode)
        skip = self.contrast is not None
        return [encode, _diffusion_block(self.diffusion, after=self.contrast, skip=skip, solves=self._converges)]

    def _encode(self, from_neighbors: Tensor | None, batch: Batch) -> Tensor:
        """X̃. ``A X`` has no parameters, so for that encoder a worker computes it once, as its features."""
        x = self.encoder(batch, from_neighbors) if self.encoder else batch.features
        x = self.embed(self.input_dropout(x, batch), batch)
        if from_neighbors is not None and not self.encoder:
            x = x if self._feature_weight == 1 else x * self._feature_weight
            x = x.to(from_neighbors.dtype).add_(from_neighbors)
        return self.embed_norm(self.embed_dropout(x.relu_(), batch), batch)

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        if self.head_norm is None:
            return self.head(self.head_dropout(z, batch))
        return self.head(self.head_norm(z, batch, then=self.head_dropout))

    def folded_head(self) -> tuple[Tensor, Tensor] | None:
        """While all channels share one μ, a head that is known before z, and narrower, may go before the solve."""
        unknown = self.head_norm and not self.head_norm.frozen
        if self.diffusion.groups > 1 or self.contrast or self.head.out_features >= self.width or unknown:
            return None
        if self.head_norm is None:
            return self.head.weight.T, self.head.bias
        gain, shift = self.head_norm.stored_map()
        return (self.head.weight * gain).T, self.head(shift)


@dataclass(frozen=True, kw_only=True)
class _KindsBlock(Block):
    by_kinds: Callable[[Batch], Tensor | None]

    def forward(self, h: Any, batch: Batch, tiling: Tiling = WHOLE) -> Tensor:
        z = self.by_kinds(batch) if tiling is WHOLE else None
        return super().forward(h, batch, tiling) if z is None else z


class GraphDignn(Stack):
    """The model for whole graphs up to the pooling: an MLP, BatchNorm, the implicit layer, and three Linear + ReLU."""

    def __init__(self, config: ModelConfig, shape: Shape, neural: bool) -> None:
        super().__init__()
        self.width = hidden = config.hidden
        self.embed = FeatureLinear(shape.features, 64)
        self.before = nn.Sequential(nn.ReLU(), nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.dropout = NodeDropout(config.dropout, "embedding")
        self.norm = BatchNorm(hidden)
        self.diffusion = _diffusion(config, neural)
        self.after = dense_layers(hidden, 3, nn.ReLU)

    def _encode(self, h: None, batch: Batch) -> Tensor:
        return self.norm(self.dropout(self.before(self.embed(batch.features, batch)), batch), batch)

    def blocks(self) -> list[Block]:
        plain = _diffusion_block(self.diffusion, before=self._encode, after=lambda z, h, batch: self.after(z))
        return [_KindsBlock(**vars(plain), by_kinds=self._by_kinds)]

    def _by_kinds(self, batch: Batch) -> Tensor | None:
        """The block's output, if the features only tell a few kinds of node apart.

        All up to the solve then depends on the kind alone. So does the Linear after it, with which it commutes.
        """
        if self.dropout.active or batch.bfloat16 or (found := kinds_of(batch.features)) is None:
            return None
        rows, kinds = found
        table = self.norm.of_kinds(self.before(self.embed(rows, batch)), kinds, batch)
        solve = self.diffusion.solver_for(table, batch.graph, kinds=kinds)
        (weight, bias) = self.after[0].parameters()
        return self.after[1:](solve(F.linear(table, weight).index_select(0, kinds)).add_(bias))


class GraphDignnHead(DeepHead):
    """As in the authors' experiments, the dropout falls on the logits. On a regression target, it would be a bias."""

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__(config.hidden, shape.outputs, 3, nn.ReLU, GRAPH_DROPOUT)
        self._regression = shape.regression

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return (
            super().forward(z, batch)
            if self._regression
            else self.last.dropout(self.last.linear(self.layers(z)), batch)
        )


def _defaults(request: Request, graph: GraphInfo, neural: bool) -> dict[str, Any]:
    if graph.graphs:
        return {}
    # Without features, only an embedding of its own can tell a node from any other of its degree.
    blank = graph.featureless and not request["edge_features"]
    encoder = "linkx" if blank and not request["inductive"] else "neighbors"
    defaults = {"encoder": encoder, "train_tol": TRAIN_TOL if _may_stop_early(request, graph) else None}
    own_recipe = request["preset"] not in (None, "none") or request["solver"] == "picard"
    sampled = request["batch_size"] and request["sampler"] == "neighbors"
    return defaults | IN_BATCHES if sampled and not (neural or own_recipe) else defaults


def _may_stop_early(request: Request, graph: GraphInfo) -> bool:
    """Whether training may solve more loosely than evaluation. A stricter ``tol`` than usual holds for both.

    Elimination, which serves road-like graphs, would give K workers what it gives one only to that tolerance.
    """
    usual_tol = SolverConfig.model_fields["tol"].default
    iterates = request["solver"] in ("auto", "jacobi", "chebyshev") and graph.entries > ROAD_LIKE * graph.nodes
    return iterates and request["dropout"] > 0 and usual_tol <= request["tol"] < TRAIN_TOL


def check_solver(config: Plan, graph: GraphInfo) -> None:
    if config.batch_size and config.sampler == "neighbors" and not graph.graphs and config.solver in SYMMETRIC_ONLY:
        raise InputError(f"A sampled graph is directed, and the {config.solver} solver can diverge on one. Use 'auto'.")
    Solver(config.solver, config.tol, config.max_sweeps).check_graph(graph.symmetric)


def _check(config: Plan, graph: GraphInfo, neural: bool) -> None:
    check_solver(config, graph)
    if config.batch_size == 1 and not graph.graphs and neural:
        raise InputError("dignn normalizes over a batch's seeds, so it learns nothing from one. Raise --batch-size.")


def _search_space(config: ModelConfig) -> dict[str, Any]:
    """It holds the paper's grid (section E.1.3), and μ below the limit of the paper's iteration."""
    if config.solver == "picard":
        return {"mu": {"log_uniform": [1.25, 7.5]}, "picard_iterations": [2, 4, 10, 20, 100]}
    return {"mu": {"log_uniform": [0.1, 7.5]}}


def variant(*, neural: bool) -> ModelSpec:
    for_graphs = ModelSpec(
        build=partial(GraphDignn, neural=neural),
        graph_head=GraphDignnHead,
        settings=SETTINGS,
        check=partial(_check, neural=neural),
        search_space=_search_space,
    )
    return replace(
        for_graphs,
        build=partial(Dignn, neural=neural),
        encoders=ONE_HOP,
        defaults=partial(_defaults, neural=neural),
        reads_labels=_reads_labels,
        has_contrast=True,
        for_graphs=for_graphs,
        for_relations=relational(diffuses=True, ranges=2, mu=0.25),
    )


SPEC = variant(neural=True)
