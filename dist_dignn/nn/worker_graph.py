"""What a user's own model is given, and the solve for any W and χ."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.functions import extended
from dist_dignn.errors import InputError
from dist_dignn.loaders.batch import Batch, Features
from dist_dignn.nn.dropout import drop
from dist_dignn.nn.equilibrium import SolveLog, equilibrium
from dist_dignn.nn.ops import edges
from dist_dignn.nn.ops.adjacency import graph_from_edges
from dist_dignn.solvers import Solver


@dataclass(frozen=True, eq=False)
class WorkerGraph(LocalGraph):
    """One worker's nodes, and the edges that point at them. A model that sees other nodes only through this, and
    draws random numbers only through it, is the same on any number of workers.

    Attributes:
        degree: (nodes,), the sum of each node's edge weights.
        edge_weight: (edges,).
        edge_attr: (edges, features + 1), if the edges have features: their mean over an edge's repeats, and the
            logarithm of the number of those.
        edge_index: (2, edges). Sources are rows of ``with_halo(x)``, and targets rows of x.
    """

    _batch: Batch
    _log: SolveLog
    _training: bool
    _sites: dict[int, int] = field(default_factory=dict)
    _recomputing: list[bool] = field(default_factory=list)
    """Marked once the module has returned. A call after that comes from ``torch.utils.checkpoint``."""

    @property
    def edge_weight(self) -> Tensor:
        return self.degree.new_ones(self.csr.entries) if self.weight is None else self.weight

    @cached_property
    def edge_index(self) -> Tensor:
        return torch.stack([self.csr.columns.long(), self.csr.entry_rows()])

    def with_halo(self, x: Tensor) -> Tensor:
        """The rows of ``x``, and then those of the other workers' nodes that send to this worker's."""
        return extended(self.halo, self._of_nodes(x, "with_halo"))

    def ends(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge, the row of ``x`` at its target i, and that at its source j, whichever worker owns j."""
        return x[self.edge_index[1]], self.with_halo(x)[self.edge_index[0]]

    def aggregate(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """``Σ_j w_ij x_j``, by default with the graph's own weights, and without a tensor of edges × channels.

        With x of shape (nodes, heads, channels), ``weight`` may be (edges, heads).
        """
        x = self._of_nodes(x, "aggregate")
        if weight is None:
            return edges.product(self, _matrix(x)).view(x.shape)
        if weight.shape not in ((self.csr.entries,), (self.csr.entries, *x.shape[1:-1])):
            raise InputError(
                f"graph.aggregate takes a weight for each of {self.csr.entries} edges, and perhaps for each head, "
                f"but got shape {tuple(weight.shape)} beside x of shape {tuple(x.shape)}."
            )
        weight = weight.to(x.dtype)
        sources = self.with_halo(x)
        if weight.dim() == 1:
            return edges.weighted_sum(self, weight, _matrix(sources)).view(x.shape)
        heads = zip(weight.unbind(1), sources.unbind(1), strict=True)
        return torch.stack([edges.weighted_sum(self, *head) for head in heads], dim=1)

    def edge_dot(self, a: Tensor, b: Tensor) -> Tensor:
        """For each edge, ``a_i·b_j`` of its target i and its source j; with heads, one for each."""
        if a.shape != b.shape or a.dim() not in (2, 3):
            raise InputError(
                f"graph.edge_dot takes two matrices of one shape, but got {tuple(a.shape)} and {tuple(b.shape)}."
            )
        a = self._of_nodes(a, "edge_dot")
        b = self.with_halo(b)
        if a.dim() == 2:
            return edges.edge_dot(self, a, b)
        return torch.stack([edges.edge_dot(self, *head) for head in zip(a.unbind(1), b.unbind(1), strict=True)], dim=1)

    def edge_softmax(self, scores: Tensor) -> Tensor:
        """Over the edges that point at each node. ``scores`` is (edges,) or (edges, heads)."""
        from torch_geometric.utils import softmax

        if len(scores) != self.csr.entries:
            raise InputError(
                f"graph.edge_softmax takes a score for each of {self.csr.entries} edges, but got {len(scores)}."
            )
        return softmax(scores.to(self.degree.dtype), self.edge_index[1], num_nodes=self.csr.rows)

    def dropout(self, x: Features, rate: float) -> Features:
        """Dropout on a matrix with a row for each node, or on sparse features. It does nothing in evaluation."""
        if isinstance(x, Tensor) and (x.dim() != 2 or len(x) != self.csr.rows):
            raise InputError(f"graph.dropout takes a matrix of {self.csr.rows} rows, but got shape {tuple(x.shape)}.")
        if not self._training:
            return x
        # Calls are numbered in order. A checkpoint restores PyTorch's generator, so a draw tells which call it repeats.
        draw = int(torch.randint(2**62, (), device="cpu"))
        if self._recomputing and draw not in self._sites:
            raise InputError("graph.dropout cannot repeat its mask in backward. Leave preserve_rng_state at True.")
        site = self._sites.setdefault(draw, len(self._sites))
        return drop(x, rate, f"own {site}", self._batch) if rate else x

    def _of_nodes(self, x: Tensor, method: str) -> Tensor:
        if not isinstance(x, Tensor) or len(x) != self.csr.rows:
            raise InputError(f"graph.{method} takes a dense tensor with a row for each of {self.csr.rows} nodes.")
        return x.to(self.degree.dtype) if x.dtype == torch.bfloat16 else x


def _matrix(x: Tensor) -> Tensor:
    return x.reshape(len(x), x.shape[1:].numel())


def batch_of(graph: WorkerGraph | Batch) -> Batch:
    """A layer gets the one from a user's model, and the other from ours."""
    return graph._batch if isinstance(graph, WorkerGraph) else graph


def diffuse(
    x: Tensor,
    graph: Tensor | WorkerGraph,
    weight: Tensor,
    chi: Tensor,
    mu: float = 2.5,
    *,
    tol: float = 1e-4,
    max_sweeps: int = 10_000,
    symmetric: bool = False,
) -> Tensor:
    """The fixed point ``Z = X − ΔZ / μ`` of ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``, differentiable in X, W and χ.

    Args:
        x: (nodes, channels).
        graph: An ``edge_index``, or the ``WorkerGraph`` that the trainer gives to a model.
        weight: W, one number for each edge, not negative.
        chi: χ, one number for each node, not negative.
        symmetric: A promise that W is the same function of an edge's two ends in both directions. On an undirected
            ``WorkerGraph`` it allows the faster solvers. Of an ``edge_index``, symmetry is found by looking.
    """
    if x.dtype == torch.bfloat16 and torch.is_autocast_enabled(x.device.type):
        x = x.float()
    if x.dim() != 2 or x.dtype not in (torch.float32, torch.float64) or chi.shape != x.shape[:1]:
        raise InputError(
            f"x must be (nodes, channels) in float32 or float64 and chi (nodes,), but x is {x.dtype} of shape "
            f"{tuple(x.shape)} and chi has {tuple(chi.shape)}."
        )
    if not 0 < mu < math.inf:
        raise InputError(f"mu must be positive and finite, but it is {mu}.")
    weight = weight.to(x.dtype)
    chi = chi.to(x.dtype)
    if isinstance(graph, WorkerGraph):
        if weight.shape != (graph.csr.entries,):
            raise InputError(f"weight must have shape ({graph.csr.entries},), but it has {tuple(weight.shape)}.")
        local: LocalGraph = replace(graph, symmetric=graph.symmetric and symmetric)
        log = graph._log
    else:
        local = graph_from_edges(x, graph, weight, "auto")
        log = SolveLog()
        assert local.weight is not None
        weight = local.weight
    log.observe(weight, chi)
    # The count comes back with the solve's own read. Until then, NaN keeps the solver from starting.
    negatives = local.halo.group.sum((weight < 0).sum() + (chi < 0).sum())
    counted = local.halo.group.readback.later(negatives)
    mass = torch.where(negatives > 0, math.nan, mu * chi)
    z = equilibrium(x, weight, mass, local, Solver("auto", tol, max_sweeps), log)
    if counted()[0]:
        raise InputError("W and χ must not be negative. Pass them through abs, exp, sigmoid or softplus.")
    return z
