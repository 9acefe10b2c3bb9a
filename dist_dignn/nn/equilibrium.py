"""The fixed point ``Z = X − ΔZ/μ`` as a differentiable function of X, W and μχ."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.functions import extended
from dist_dignn.distributed.graph import Boundary
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.kernels.indexing import add_rows, take_rows
from dist_dignn.nn.higher_order import gradients_through, plain_equilibrium
from dist_dignn.nn.ops.edges import sum_beside_own, weighted_sum
from dist_dignn.solvers import DiffusionSystem, Solver, SolveStats


class SolveLog:
    """The statistics of a layer's latest solves. If it ``warns``, the first solve that falls short raises a warning."""

    def __init__(self, warns: bool = True) -> None:
        self.forward: SolveStats | None = None
        self.backward: SolveStats | None = None
        self._warned = not warns
        self._observer: Callable[[Tensor | None, Tensor], None] | None = None

    def observe(self, weight: Tensor | None, chi: Tensor) -> None:
        if self._observer:
            self._observer(weight, chi)

    def check(self, stats: SolveStats, solver: Solver) -> SolveStats:
        if stats.solver == "picard":
            remedy = "Allow more iterations, or use solver 'auto'."
        elif stats.sweeps >= solver.max_sweeps:
            remedy = "Raise max_sweeps, mu or tol."
        else:
            remedy = "Rounding is the limit: use float64, or raise mu or tol."
        return self.note(stats, solver.tol, remedy)

    def note(self, stats: SolveStats, tol: float, remedy: str) -> SolveStats:
        # NaN is not a matter of tolerance, and shows in the output itself.
        if not (stats.converged or self._warned or math.isnan(stats.error)):
            self._warned = True
            warnings.warn(
                f"The {stats.solver} solve stopped after {stats.sweeps} sweeps at {stats.error:.2g} ({stats.measure}), "
                f"short of the tolerance {tol:g}. {remedy}",
                ConvergenceWarning,
                stacklevel=2,
            )
        return stats


def equilibrium(
    x: Tensor,
    weight: Tensor | None,
    mass: Tensor,
    graph: LocalGraph,
    solver: Solver,
    log: SolveLog,
    gap: float | None = None,
) -> Tensor:
    """Solve ``M z = mass ⊙ x``. Backward is one solve with ``Mᵀ``, so no iterate is kept."""
    with torch.no_grad():
        system = DiffusionSystem(graph, weight, mass, gap).precise_to(solver.tol)
    dtype = system.mass.dtype
    weight = None if weight is None else weight.to(dtype)
    return _Equilibrium.apply(x.to(dtype), weight, mass.to(dtype), system, solver, log).to(x.dtype)


def solve_within(
    boundary: Boundary, weight: Tensor, solve: Callable[[Tensor, Tensor], Tensor], x: Tensor, mass: Tensor
) -> Tensor:
    """Run ``solve(x, mass)`` on a Cluster-GCN batch, with the nodes outside fixed at their historical embeddings.

    This is one step of block Gauss-Seidel, whose fixed point is that of the whole graph. ``weight`` is W on the
    boundary.
    """
    visit = boundary.visit(x)
    z = solve(*_with_fixed_sources(boundary, weight, weighted_sum(boundary, weight, visit.read()), x, mass))
    visit.write(z)
    return z


def solve_core(
    graph: LocalGraph,
    weight: Tensor,
    solve: Callable[[LocalGraph, Tensor, Tensor, Tensor], Tensor],
    x: Tensor,
    mass: Tensor,
) -> Tensor:
    """Run ``solve(graph, weight, x, mass)`` on a sampled graph's core, and return the core's rows.

    The last hop has most of the nodes, and they keep their input. So they are summed once, and not in each sweep.
    """
    core = graph.core
    assert core is not None
    rows = core.graph.csr.rows
    csr = replace(graph.csr, offsets=graph.csr.offsets[: rows + 1])
    vars(csr)["transpose"] = graph.csr.transpose  # The rows that are left out are empty.
    into_core = replace(graph, csr=csr)
    outside = weight * core.from_outside
    received, own = sum_beside_own(into_core, outside, extended(graph.halo, x))
    inputs = _with_fixed_sources(into_core, outside, received, own, mass[:rows])
    return solve(core.graph, take_rows(weight, core.entries), *inputs)


def _with_fixed_sources(
    edges: LocalGraph, weight: Tensor, received: Tensor, x: Tensor, mass: Tensor
) -> tuple[Tensor, Tensor]:
    """The input and the mass that stand for ``edges`` from fixed nodes, which send the sums ``received``.

    The system stays symmetric if it was.
    """
    outflow = add_rows(torch.zeros_like(mass), edges.csr.entry_rows(), weight)
    pull = torch.addcmul(received, outflow[:, None], x, value=-1)
    mass = mass + outflow
    return torch.addcdiv(x, pull, torch.where(mass > 0, mass, 1)[:, None]), mass


class _Equilibrium(torch.autograd.Function):
    """The solve. ``system`` is built from ``weight`` and ``mass``, which are passed only to receive gradients."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor | None, mass: Tensor, system: DiffusionSystem, solver: Solver, log: SolveLog
    ) -> Tensor:
        solution = solver(system, system.mass[:, None] * x)
        log.forward = log.check(solution.stats, solver)
        system.graph.halo.group.meter.solves["forward"].append(solution.stats)
        ctx.system = system
        ctx.solver = solver
        ctx.log = log
        if any(ctx.needs_input_grad):
            # A copy, which has no room for the halo, and lets the caller change the output in place.
            ctx.save_for_backward(x, solution.z.clone(), weight, mass)
        return solution.z.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        system: DiffusionSystem = ctx.system
        graph = system.graph
        x, z, weight, mass = ctx.saved_tensors
        if torch.is_grad_enabled():

            def solve(b: Tensor, transposed: bool) -> Tensor:
                solution = ctx.solver(system.adjoint() if transposed else system, b)
                ctx.log.check(solution.stats, ctx.solver)
                return solution.z

            plain = partial(plain_equilibrium, graph, solve, system.mass)
            return *gradients_through(plain, [x, weight, mass], grad, graph), None, None, None
        transposed = system.adjoint()
        adjoint = ctx.solver(transposed, grad.contiguous())
        ctx.log.backward = ctx.log.check(adjoint.stats, ctx.solver)
        graph.halo.group.meter.solves["backward"].append(adjoint.stats)
        u = adjoint.z
        del adjoint

        grad_weight = None
        if ctx.needs_input_grad[1]:
            # Rebinding lets the solver's buffer go, so that only two halos are held at once.
            u = transposed.extend(u) if graph.tied else u
            grad_weight = graph.kernels.weight_gradients(graph.edges, u, system.extend(z), graph.tied)
            grad_weight = graph.for_each_entry(grad_weight)
            u = u[: len(z)]
        grad_mass = (x - z).mul_(u).sum(1) if ctx.needs_input_grad[2] else None
        return system.mass[:, None] * u, grad_weight, grad_mass, None, None, None
