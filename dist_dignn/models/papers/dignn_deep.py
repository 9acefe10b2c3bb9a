"""A residual stack whose blocks see one hop and several learned ranges at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import LocalGraph
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import Batch
from dist_dignn.models import convolutions
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.convolutions import Convolution, ConvolutionStack
from dist_dignn.models.papers.dignn import check_solver
from dist_dignn.models.relational import relational
from dist_dignn.models.spec import IMPLICIT_RATES, ModelSpec, Shape
from dist_dignn.models.stack import WHOLE, Block, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.implicit import ImplicitDiffusion, range_in_hops
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.solvers import FEW_NEIGHBORS, ROAD_LIKE, spectral_gaps
from dist_dignn.training.config import OptimizerConfig

CHANNELS_A_RANGE = 8
"""For every 64 of the width. A sweep costs no less for fewer."""
RANGE_RATE = 0.1
RANGE_DECAY = 0.03
"""The rate, as a share of ``lr``, and the weight decay of what leads from the solves into a block."""
LATTICE = 5
"""Up to that mean degree, a range of several hops holds few nodes."""
Gaps = Callable[[LocalGraph], Sequence[float] | None]


class RangeConvolution(Convolution):
    """A convolution, plus ``mix(norm(solve(spread(h))))``. The norm restores the variance that a solve takes away."""

    def __init__(self, number: int, config: ModelConfig, shape: Shape) -> None:
        super().__init__(config.convolution, number, config, shape)
        channels = config.ranges * CHANNELS_A_RANGE * max(config.hidden // 64, 1)
        self.spread = FeatureLinear(len(self.message.weight), channels)
        self.implicit = ImplicitDiffusion(
            channels,
            [config.mu ** (group / config.ranges) for group in range(1, config.ranges + 1)],
            config.laplacian or "random_walk",
            config.tol,
            learn_mu=config.learn_mu,
            solver=config.solver,
            max_sweeps=config.max_sweeps,
            backend=config.backend,
        )
        self.range_norm = BatchNorm(channels)
        self.mix = nn.Linear(channels, config.hidden, bias=False)
        self.range_dropout = NodeDropout(config.dropout, f"ranges {number}")
        nn.init.zeros_(self.mix.weight)  # It starts as a one-hop block.

    def join(self, m: Tensor, h: Any, z: Tensor, batch: Batch) -> Tensor:
        return self.update(m.add_(self.mix(self.range_norm(z, batch, then=self.range_dropout))), h, batch)


@dataclass(frozen=True, kw_only=True)
class _RangeBlock(Block):
    layer: RangeConvolution
    gaps: Gaps

    def forward(self, h: Any, batch: Batch, tiling: Tiling = WHOLE) -> Tensor:
        layer = self.layer
        graph = batch.graph
        x = tiling.by_rows(lambda _, h, batch: layer.spread(layer.inputs(h, batch), batch), batch, None, h)
        z = layer.implicit.solver_for(x, graph, gaps=self.gaps(graph))(x)
        del x
        m = tiling.by_rows(lambda _, h, batch: layer.send(h, batch), batch, None, h)
        return tiling.by_rows(layer.join, batch, tiling.by_columns(layer.hop(m, batch, tiling), m), h, z)


class DeepDignn(ConvolutionStack):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__(RangeConvolution, config, shape)

    def _layers(self) -> list[RangeConvolution]:
        return [layer for layer in self.layers if isinstance(layer, RangeConvolution)]

    def _gaps(self, graph: LocalGraph) -> list[Sequence[float] | None]:
        """Where W and χ are the graph's own, one read from the device serves all the blocks."""
        layers = [layer.implicit for layer in self._layers()]
        if layers[0].laplacian not in ("random_walk", "normalized"):
            return [None] * len(layers)
        mus = upload(torch.cat([layer.current_mu() for layer in layers]), graph.degree.device)
        gaps = spectral_gaps(graph, graph.weight, graph.degree, mus)
        each = layers[0].groups
        return [gaps[first : first + each] for first in range(0, len(gaps), each)]

    def blocks(self) -> list[Block]:
        read = cache(self._gaps)

        def gaps(number: int, graph: LocalGraph) -> Sequence[float] | None:
            return read(graph)[number]

        return [
            _RangeBlock(layer=layer, gaps=partial(gaps, k), hops=max(layer.implicit.mean_steps(), 1), skip=True)
            for k, layer in enumerate(self._layers())
        ]

    def ranges(self) -> list[list[float]]:
        return [list(map(range_in_hops, layer.implicit.current_mu().tolist())) for layer in self._layers()]


def _build(config: ModelConfig, shape: Shape) -> ConvolutionStack:
    one_hop = partial(Convolution, config.convolution)
    return DeepDignn(config, shape) if config.ranges else ConvolutionStack(one_hop, config, shape)


def _defaults(request: Request, graph: GraphInfo) -> dict[str, Any]:
    """The more neighbors a node has, the more a long range costs, and the fewer hops it takes to cross the graph."""
    solves_whole_graph = graph.symmetric and not (request.asks_for_neighbors or graph.graphs)
    degree = graph.entries / graph.nodes if solves_whole_graph else math.inf
    return {
        "layers": 12 if ROAD_LIKE < degree <= FEW_NEIGHBORS else 4,
        "residual": True,
        "norm": "batch",
        "dropout": 0.2,
        "mu": 1e-3 if degree <= ROAD_LIKE else 1e-2 if degree <= LATTICE else 0.1,
        "learn_mu": True,
        "tol": 1e-3,
        "label_propagation": bool(solves_whole_graph and request["ranges"] and propagates_labels(request, graph)),
    }


def propagates_labels(request: Request, graph: GraphInfo) -> bool:
    """Whether label propagation is cheap on a long graph, and validation can choose its share."""
    is_sparse = graph.symmetric and graph.entries <= FEW_NEIGHBORS * graph.nodes
    return is_sparse and graph.splits[0].val > 0 and not request["inductive"]


def _range_group(config: OptimizerConfig, model: nn.Module) -> list[dict[str, Any]]:
    """Diffused channels act as positional encodings and overfit, so they get more weight decay."""
    layers = [layer for layer in model.modules() if isinstance(layer, RangeConvolution)]
    members = [parameter for layer in layers for parameter in (*layer.range_norm.parameters(), layer.mix.weight)]
    decay = RANGE_DECAY if config.implicit_weight_decay is None else config.implicit_weight_decay
    return [{"params": members, "lr": config.implicit_lr or RANGE_RATE * config.lr, "weight_decay": decay}]


def _check(config: Plan, graph: GraphInfo) -> None:
    if config.solver == "picard":
        raise InputError("The paper's iteration diverges at the small μ of dignn-deep. Use solver 'auto'.")
    check_solver(config, graph)
    if not config.ranges:
        convolutions.check_batch_size(config, graph)


def _search_space(config: ModelConfig) -> dict[str, Any]:
    return convolutions.search_space(config) | {
        "convolution": ["gcn", "sage", "gat"],
        "mu": {"log_uniform": [min(config.mu, 0.1), 1]},
    }


SPEC = ModelSpec(
    build=_build,
    settings=convolutions.SETTINGS
    | IMPLICIT_RATES
    | {"convolution", "ranges", "learn_mu", "laplacian", "mu", "solver", "tol", "max_sweeps"},
    defaults=_defaults,
    reads_labels=convolutions.reads_labels,
    check=_check,
    parameter_groups=_range_group,
    search_space=_search_space,
    for_relations=relational(diffuses=True, layers=4, ranges=3, mu=0.1, dropout=0.3),
)
