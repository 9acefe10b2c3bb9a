"""The graph that a user's own model is given, and the diffusion for any W and χ."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.functions import extended
from dist_dignn.errors import InputError
from dist_dignn.kernels.indexing import row_softmax
from dist_dignn.loaders.batch import Batch, Features
from dist_dignn.nn.dropout import drop
from dist_dignn.nn.equilibrium import SolveLog, equilibrium
from dist_dignn.nn.ops import edges
from dist_dignn.nn.ops.adjacency import graph_from_edges
from dist_dignn.solvers import Solver


@dataclass(frozen=True, eq=False)
class WorkerGraph(LocalGraph):
    """One worker's nodes, and the edges that point at them.

    A model that reads other nodes and draws random numbers only through this object gives the same results on any
    number of workers. In the shapes below, *nodes* and *edges* are this worker's.

    Attributes:
        degree: (nodes,), the sum of each node's edge weights.
        edge_weight: (edges,).
        edge_attr: (edges, features + 1), if the edges have features. It holds their mean over an edge's repeats, and
            the logarithm of the number of repeats.
        edge_index: (2, edges). Sources are rows of ``with_halo(x)``, and targets are rows of x.
    """

    _batch: Batch
    _log: SolveLog
    _training: bool
    _sites: dict[int, int] = field(default_factory=dict)
    _recomputing: list[bool] = field(default_factory=list)
    """It is marked once the module has returned. A call after that comes from ``torch.utils.checkpoint``."""

    @property
    def edge_weight(self) -> Tensor:
        """The weight of each edge, (edges,). In an unweighted graph, all are 1."""
        return self.degree.new_ones(self.csr.entries) if self.weight is None else self.weight

    @cached_property
    def edge_index(self) -> Tensor:
        """The source and the target of each edge, (2, edges), sorted by target."""
        return torch.stack([self.csr.columns.long(), self.csr.entry_rows()])

    def with_halo(self, x: Tensor) -> Tensor:
        """Append the rows of the halo: the other workers' nodes that send messages to this worker's.

        Args:
            x: (nodes, ...).

        Returns:
            (nodes + halo, ...). The gradients of the halo's rows go back to their owners.
        """
        return extended(self.halo, self._of_nodes(x, "with_halo"))

    def ends(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Gather the features at both ends of each edge, whichever worker owns its source.

        Args:
            x: (nodes, ...).

        Returns:
            ``x_i`` of the targets and ``x_j`` of the sources, each (edges, ...).
        """
        return x[self.edge_index[1]], self.with_halo(x)[self.edge_index[0]]

    def aggregate(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """Compute ``Σ_j w_ij x_j`` for each node i, without a tensor of edges × channels.

        Args:
            x: (nodes, channels) or (nodes, heads, channels).
            weight: (edges,), or (edges, heads) if x has heads. The default is the graph's own weights.

        Returns:
            The sums, in the shape of ``x``.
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
        """Compute ``a_i·b_j`` for each edge, where i is its target and j is its source.

        Args:
            a: (nodes, channels) or (nodes, heads, channels).
            b: The same shape as ``a``.

        Returns:
            (edges,) or (edges, heads).
        """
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
        """Compute ``exp(s_ij) / Σ_k exp(s_ik)``, the softmax over the edges that point at each node i.

        Args:
            scores: (edges,) or (edges, heads).

        Returns:
            The attention coefficients, in the shape of ``scores``.
        """
        if len(scores) != self.csr.entries:
            raise InputError(
                f"graph.edge_softmax takes a score for each of {self.csr.entries} edges, but got {len(scores)}."
            )
        return row_softmax(scores.to(self.degree.dtype), self.edge_index[1], self.csr.rows)

    def dropout(self, x: Features, rate: float) -> Features:
        """Apply dropout with a mask that does not depend on the number of workers. It does nothing in evaluation.

        Args:
            x: (nodes, channels), or the sparse features that the model was given.
            rate: The probability that an element is zeroed. The others are scaled by ``1 / (1 − rate)``.

        Returns:
            Features of the same shape and type as ``x``.
        """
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
    """Return the batch. A layer gets a ``WorkerGraph`` from a user's model, and a ``Batch`` from a built-in one."""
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
        x: (nodes, channels), float32 or float64.
        graph: An ``edge_index`` of shape (2, edges), or the ``WorkerGraph`` that the trainer gives to a model.
        weight: W, (edges,), not negative.
        chi: χ, (nodes,), not negative.
        mu: Any positive number. The smaller it is, the farther features spread.
        tol: The relative error at which the forward and the backward solve stop.
        max_sweeps: The cap on a solve. Reaching it raises a ``ConvergenceWarning``.
        symmetric: A promise that W is the same function of an edge's two ends in both directions. On an undirected
            ``WorkerGraph`` it allows the faster solvers. For an ``edge_index``, symmetry is detected.

    Returns:
        The node embeddings Z, (nodes, channels).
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
