"""GIND (Chen et al., 2022): ``Z = −Ĝᵀ tanh(Ĝ (Z + b(X)) Kᵀ) K`` and ``Ŷ = head(X + Z)``, with ``Ĝ = G n``."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.distributed.functions import summed
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels.indexing import add_rows, take_rows
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import IMPLICIT_RATES, ModelSpec, Shape, implicit_group
from dist_dignn.models.stack import Block, Stack
from dist_dignn.needs import Need
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.ops.flows import tanh_flow
from dist_dignn.nn.ops.graph_flows import GraphFlows
from dist_dignn.nn.ops.nonlinear import IterationLog, fixed_point
from dist_dignn.nn.ops.regularizers import REGULARIZERS
from dist_dignn.solvers.fixed_point import FixedPoint

ALPHA = 0.1
LAYERS = 1
ITERATIONS = 32
EPSILON = 1e-10
GRAPH_EPSILON = 1e-5
"""Added to a variance. In one channel of a small graph, rounding may be all the variance there is."""


class FlowBlock(nn.Module):
    """``z ← (1 − α) z − α n Gᵀ norm(tanh(G h)) K``."""

    def __init__(self, config: ModelConfig, number: int, per_channel: bool) -> None:
        super().__init__()
        hidden = config.hidden
        self._config = config
        self._per_channel = per_channel
        self.k = nn.Linear(hidden, hidden, bias=False)
        self.u = nn.Linear(hidden, hidden) if config.double else None
        self.gain = nn.Parameter(torch.full((hidden,), 1.0 if hidden < 256 else 0.5)) if config.edge_norm else None
        # Its mask depends on the step, so all of a step's iterations share it, and there is a fixed point to find.
        self.dropout = NodeDropout(config.implicit_dropout, f"block {number}")

    def source(self, x: Tensor, factor: Tensor | None) -> Tensor:
        """What the input adds to h."""
        source = (self.u or self.k)(x)
        return source if factor is None else factor * source

    def bind(self, source: Tensor, n: Tensor, entries: Tensor | None, batch: Batch) -> Callable[[Tensor], Tensor]:
        """The block as a function of z alone."""
        config = self._config
        alpha = self._config.alpha or ALPHA

        def step(z: Tensor) -> Tensor:
            if config.regularizer != "none":
                z = torch.addcmul(
                    z, n, REGULARIZERS[config.regularizer](n * z, batch), value=-config.regularizer_weight
                )
            flow, sums = tanh_flow(torch.addcmul(source, n, self.k(z)), batch)
            if self.gain is not None and entries is not None:
                flow = flow * _scale(self.gain, sums, entries, batch, self._per_channel)
            return torch.addcmul((1 - alpha) * z, n, self.dropout(flow @ self.k.weight, batch), value=-alpha)

        return step


def _entries(batch: Batch, self_loops: bool) -> Tensor:
    """The weight of all edges, or of each graph's."""
    csr = batch.graph.csr
    weight = batch.graph.weight
    # Not the degree, which in a sampled graph also counts the edges that the last hop lacks.
    weights = csr.offsets.diff().to(batch.graph.degree) if weight is None else batch.graph.kernels.row_sums(csr, weight)
    weights = weights + self_loops
    if batch.graph_index is None:
        return batch.group.sum(weights.sum()).clamp(min=EPSILON)
    return add_rows(weights.new_zeros(batch.graphs), batch.graph_index, weights).clamp(min=EPSILON)[:, None]


def _scale(gain: Tensor, sums: Tensor, entries: Tensor, batch: Batch, per_channel: bool) -> Tensor:
    """The gain over the standard deviation of each graph's edge values: those of all channels, or of each."""
    sums = sums if per_channel else sums.mean(2, keepdim=True)
    mean, square = (summed(batch.group, sums) if batch.graph_index is None else sums) / entries
    scale = gain * ((square - mean**2).clamp(min=0) + (GRAPH_EPSILON if per_channel else EPSILON)).rsqrt()
    return scale if batch.graph_index is None else take_rows(scale, batch.graph_index)


class Gind(Stack):
    def __init__(self, config: ModelConfig, shape: Shape, per_channel: bool = False) -> None:
        super().__init__()
        self.width = config.hidden
        self._config = config
        self.solves = IterationLog()
        self._per_channel = per_channel
        self.input_dropout = NodeDropout(config.dropout, "input")
        self.embed = FeatureLinear(shape.features, config.hidden)
        self.implicit = nn.ModuleList(
            FlowBlock(config, number, per_channel) for number in range(config.layers or LAYERS)
        )
        self.head = LinearHead(config.hidden, shape.outputs, config.dropout)
        nn.init.kaiming_normal_(self.embed.weight, mode="fan_out")  # It is stored transposed.
        nn.init.zeros_(self.embed.bias)
        for linear in (module for module in self.modules() if isinstance(module, nn.Linear)):
            nn.init.kaiming_normal_(linear.weight)
            if linear.bias is not None:
                nn.init.zeros_(linear.bias)
        nn.init.xavier_normal_(self.head.linear.weight)

    def blocks(self) -> list[Block]:
        return [
            Block(
                before=lambda h, batch: self.embed(self.input_dropout(batch.features, batch), batch),
                mixer=lambda x, batch, tiling: partial(self._with_skip, batch),
                hops=math.inf,
                channelwise=False,
            )
        ]

    def solves_ended(self) -> bool:
        return self.solves.read()

    def _with_skip(self, batch: Batch, x: Tensor) -> Tensor:
        z, n = self.equilibrium(x, batch)
        return x + (n * z if self._config.rescale else z)

    def _compiled(
        self, blocks: list[FlowBlock], sources: list[Tensor], n: Tensor, entries: Tensor, batch: Batch
    ) -> GraphFlows | None:
        if not self._per_channel or blocks[0].dropout.active or not GraphFlows.serves(batch, self.width):
            return None
        gains: list[Tensor] = [block.gain for block in blocks if block.gain is not None]
        matrices = [block.k.weight for block in blocks]
        alpha = self._config.alpha or ALPHA
        return GraphFlows(batch, matrices, gains, sources, n, entries, alpha, GRAPH_EPSILON)

    def equilibrium(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Z, and the normalization ``n = (2D)^-½``."""
        config = self._config
        root = (2 * (batch.graph.degree + self._config.self_loops)).sqrt()[:, None]
        n = torch.where(root > 0, 1 / root, 0)
        # ``n * root`` is 1, except where no edge ends. If none starts there either, h is not read.
        factor = n if not config.rescale else None if batch.graph.symmetric else n * root
        blocks = [block for block in self.implicit if isinstance(block, FlowBlock)]
        sources = [block.source(x, factor) for block in blocks]
        entries = _entries(batch, config.self_loops) if config.edge_norm else None
        steps = [block.bind(source, n, entries, batch) for block, source in zip(blocks, sources, strict=True)]
        compiled = None if entries is None else self._compiled(blocks, sources, n, entries, batch)

        def iteration(z: Tensor) -> Tensor:
            for step in steps:
                z = step(z)
            return z

        method = "damped" if config.fixed_point == "auto" else config.fixed_point
        rule = FixedPoint(method, config.tol, config.iterations or ITERATIONS, config.alpha or ALPHA)
        unrolled = None if config.gradient == "implicit" else config.gradient_iterations
        return fixed_point(iteration, torch.zeros_like(x), rule, unrolled, batch.group, self.solves, compiled), n


def _check(config: Plan, graph: GraphInfo) -> None:
    if graph.graphs and config.regularizer != "none":
        raise InputError(f"A regularizer would tie the graphs of {graph.name} to each other. Set regularizer=none.")


_FOR_NODES = ModelSpec(
    edge_features="messages",
    build=Gind,
    settings=IMPLICIT_RATES
    | {"layers", "alpha", "tol", "fixed_point", "iterations", "gradient", "gradient_iterations"}
    | {"implicit_dropout", "double", "rescale", "self_loops", "edge_norm", "regularizer", "regularizer_weight"},
    lacks={
        Need.HISTORY: "GIND's nonlinear flows along the edges that leave a batch depend on both ends at every iteration"
    },
    check=_check,
    parameter_groups=implicit_group,
    search_space=lambda config: {"alpha": {"log_uniform": [0.01, 0.7]}},
)
SPEC = replace(_FOR_NODES, for_graphs=replace(_FOR_NODES, build=partial(Gind, per_channel=True)))
