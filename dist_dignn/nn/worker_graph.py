"""What a user's own model is given, and the solve for any W and χ."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from dist_dignn.errors import InputError
from dist_dignn.nn.adjacency import graph_from_edges
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import drop
from dist_dignn.nn.equilibrium import SolveLog, equilibrium
from dist_dignn.parallel import LocalGraph
from dist_dignn.parallel.functions import extended, product
from dist_dignn.solvers import Solver


@dataclass(frozen=True, eq=False)
class WorkerGraph(LocalGraph):
    """One worker's nodes, and the edges that point at them. A model that sees other nodes only through this, and
    draws random numbers only through it, is the same on any number of workers.

    Attributes:
        degree: (nodes,), the sum of each node's edge weights.
        edge_weight: (edges,).
    """

    _batch: Batch
    _log: SolveLog
    _training: bool
    _draws: list[int] = field(default_factory=list)

    @property
    def edge_weight(self) -> Tensor:
        return self.degree.new_ones(self.csr.entries) if self.weight is None else self.weight

    def ends(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge, the row of ``x`` at its target i, and that at its source j, whichever worker owns j."""
        return x[self.csr.entry_rows()], extended(self.halo, x)[self.csr.columns]

    def aggregate(self, x: Tensor) -> Tensor:
        """``A x``, without a tensor of edges × channels."""
        return product(self, x)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """Dropout on a matrix with a row for each node. It does nothing in evaluation."""
        if x.dim() != 2 or len(x) != self.csr.rows:
            raise InputError(f"graph.dropout takes a matrix of {self.csr.rows} rows, but got shape {tuple(x.shape)}.")
        self._draws.append(len(self._draws))
        return drop(x, rate, f"own {self._draws[-1]}", self._batch) if self._training and rate else x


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
    if x.dim() != 2 or x.dtype not in (torch.float32, torch.float64) or chi.shape != x.shape[:1]:
        raise InputError(
            f"x must be (nodes, channels) in float32 or float64 and chi (nodes,), but x is {x.dtype} of shape "
            f"{tuple(x.shape)} and chi has {tuple(chi.shape)}."
        )
    if not 0 < mu < math.inf:
        raise InputError(f"mu must be positive and finite, but it is {mu}.")
    weight, chi = weight.to(x.dtype), chi.to(x.dtype)
    if isinstance(graph, WorkerGraph):
        if weight.shape != (graph.csr.entries,):
            raise InputError(f"weight must have shape ({graph.csr.entries},), but it has {tuple(weight.shape)}.")
        local: LocalGraph = replace(graph, symmetric=graph.symmetric and symmetric)
        log = graph._log
    else:
        local, log = graph_from_edges(x, graph, weight, "auto"), SolveLog()
        assert local.weight is not None
        weight = local.weight
    log.observe(weight, chi)
    # The count comes back with the solve's own read. Until then, NaN keeps the solver from starting.
    negatives = local.halo.group.sum((weight < 0).sum() + (chi < 0).sum())
    counted, mass = local.halo.group.readback.later(negatives), torch.where(negatives > 0, math.nan, mu * chi)
    z = equilibrium(x, weight, mass, local, Solver("auto", tol, max_sweeps), log)
    if counted()[0]:
        raise InputError("W and χ must not be negative. Pass them through abs, exp, sigmoid or softplus.")
    return z
