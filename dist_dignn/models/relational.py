"""The stack that ``dignn``, ``dignn-deep``, ``gcn`` and ``sage`` are on a graph with node types and relations."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from torch import Tensor, nn

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.relations import RelationDiffusion, RelationHop

CHANNELS_A_GROUP = 16
"""For every 64 of the width."""
SETTINGS = frozenset({"layers", "norm"})
OF_DIFFUSION = frozenset({"ranges", "mu", "learn_mu", "laplacian", "solver", "tol", "max_sweeps"})
FULL_GRAPH = {"epochs": 200, "patience": 50, "eval_every": 2}
SOLVERS = "auto", "jacobi"
Mus = Callable[[Group], Mapping[RelationDiffusion, list[float]]]


class RelationalLayer(nn.Module):
    """``dropout(relu(norm(own(h) + hop(h) + mix(solve(spread(h))))))``.

    Args:
        mus: The μ of each group of diffused channels. Without any, it is R-GCN's layer.
    """

    def __init__(self, number: int, config: ModelConfig, relations: int, mus: list[float], root: bool) -> None:
        super().__init__()
        width = config.hidden
        self.own = nn.Linear(width, width)
        self.hop = RelationHop(relations, width, root=root)
        self.batch_norm = BatchNorm(width) if config.norm == "batch" else None
        self.layer_norm = nn.LayerNorm(width) if config.norm == "layer" else nn.Identity()
        self.dropout = NodeDropout(config.dropout, f"block {number}")
        self.implicit = None
        if mus:
            each = CHANNELS_A_GROUP * max(width // 64, 1)
            self.spread = nn.Linear(width, each * len(mus), bias=False)
            self.implicit = RelationDiffusion(relations, [_diffusion(each, mu, config) for mu in mus])
            self.mix = nn.Linear(each * len(mus), width, bias=False)

    def received(self, h: Tensor, batch: Batch, mus: Mus) -> Tensor:
        m = self.hop(batch.graph, h)
        if self.implicit is None:
            return m
        return m + self.mix(self.implicit(batch.graph, self.spread(h), mus(batch.group)[self.implicit]))

    def update(self, m: Tensor, h: Tensor, batch: Batch) -> Tensor:
        m = self.layer_norm(m + self.own(h))
        return (self.batch_norm(m, batch, then=self.dropout) if self.batch_norm else self.dropout(m, batch)).relu_()

    def block(self, mus: Mus) -> Block:
        steps = [layer.mean_steps() for layer in self.modules() if isinstance(layer, ImplicitDiffusion)]
        return Block(
            mixer=lambda m, batch, tiling: partial(self.received, batch=batch, mus=mus),
            after=self.update,
            hops=max([1, *steps]),
            channelwise=False,
            skip=True,
            trims=self.implicit is None,
        )


def _diffusion(channels: int, mu: float, config: ModelConfig) -> ImplicitDiffusion:
    options: dict[str, Any] = config.model_dump(include={"learn_mu", "solver", "max_sweeps", "backend"})
    return ImplicitDiffusion(channels, mu, config.laplacian or "random_walk", config.tol, **options)


class RelationalStack(Stack):
    """A Linear + ReLU of the features, which is one for each type; ``layers`` blocks; and a Linear."""

    def __init__(self, config: ModelConfig, shape: Shape, *, diffuses: bool, root: bool = False) -> None:
        super().__init__()
        self.width = config.hidden
        self.input_dropout = NodeDropout(config.dropout, "input")
        self.embed = FeatureLinear(shape.features, self.width)
        self.labels = LabelLinear(shape.outputs, self.width, config.label_inputs) if config.label_inputs else None
        self.dropout = NodeDropout(config.dropout, "embedding")
        groups = config.ranges * diffuses
        mus = [config.mu ** (group / groups) for group in range(1, groups + 1)]
        numbers = range(config.layers or 2)
        self.layers = nn.ModuleList(RelationalLayer(k, config, shape.relations, mus, root) for k in numbers)
        self.head = LinearHead(self.width, shape.outputs, 0)

    def _encode(self, h: None, batch: Batch) -> Tensor:
        x = self.embed(self.input_dropout(batch.features, batch), batch).relu()
        return self.dropout(x if self.labels is None else x + self.labels(batch), batch)

    def _mus(self, group: Group) -> dict[RelationDiffusion, list[float]]:
        """One read from the device serves all the blocks."""
        diffusions = [own for own in self.modules() if isinstance(own, RelationDiffusion)]
        reads = [group.readback.later(own.mus()) for own in diffusions]
        return {own: read() for own, read in zip(diffusions, reads, strict=True)}

    def blocks(self) -> list[Block]:
        mus = cache(self._mus)
        layers = (layer for layer in self.layers if isinstance(layer, RelationalLayer))
        return [Block(before=self._encode), *(layer.block(mus) for layer in layers)]


def _defaults(own: Mapping[str, Any], request: Request, graph: GraphInfo) -> dict[str, Any]:
    shared = {"layers": 2, "norm": "batch", "label_inputs": 0.5, "weight_decay": 1e-3, "tol": 1e-2}
    return shared | ({} if request["batch_size"] else FULL_GRAPH) | dict(own)


def _check(config: Plan, graph: GraphInfo) -> None:
    if config.solver not in SOLVERS:
        raise InputError(
            f"The two directions of a relation have weights of their own, so the {config.solver} solver can diverge. "
            "Use 'auto'."
        )


def _search_space(diffuses: bool, config: Plan) -> dict[str, Any]:
    return {"layers": [1, 2, 3, 4]} | ({"mu": {"log_uniform": [0.05, 2]}} if diffuses and config.ranges else {})


def relational(*, diffuses: bool, root: bool = False, **defaults: Any) -> ModelSpec:
    return ModelSpec(
        build=partial(RelationalStack, diffuses=diffuses, root=root),
        settings=SETTINGS | OF_DIFFUSION if diffuses else SETTINGS,
        defaults=partial(_defaults, defaults),
        check=_check if diffuses else ModelSpec.check,
        reads_labels=lambda config: config.label_inputs > 0,
        adds_relations=False,
        search_space=partial(_search_space, diffuses),
    )


def relation_shares(network: Stack, graph: GraphInfo) -> dict[str, dict[str, list[float]]]:
    """As ``Result.relation_weights``. Only the ratios among the relations that lead to one type have an effect."""
    if (weights := network.relation_weights()) is None:
        return {}
    shares: dict[str, dict[str, list[float]]] = {}
    for number, kind in enumerate(graph.node_types):
        arriving = {
            f"{relation.name}, from {graph.node_types[relation.end(outgoing)].name}"
            + " (backward)" * (outgoing and relation.source == relation.target): 2 * index + outgoing
            for index, relation in enumerate(graph.relations)
            for outgoing in (False, True)
            if relation.end(not outgoing) == number
        }
        own = weights.cpu().double()[:, list(arriving.values())]
        shares.setdefault(kind.name, {}).update(zip(arriving, (own / own.sum(1, keepdim=True)).T.tolist(), strict=True))
    return shares
