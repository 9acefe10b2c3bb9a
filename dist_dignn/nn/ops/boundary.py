"""A solve on a batch of parts: one step of block Gauss-Seidel, whose fixed point is the whole graph's."""

from collections.abc import Callable

import torch
from torch import Tensor

from dist_dignn.distributed.graph import Boundary
from dist_dignn.nn.ops.edges import weighted_sum


def solve_within(
    boundary: Boundary, weight: Tensor, solve: Callable[[Tensor, Tensor], Tensor], x: Tensor, mass: Tensor
) -> Tensor:
    """``solve(x, mass)``, with the nodes outside held at their last solution. ``weight`` is W on the boundary.

    An edge to a held node acts as more mass, and that node's value as more input. So the system stays symmetric.
    """
    visit = boundary.visit(x)
    outflow = torch.zeros_like(mass).index_add(0, boundary.csr.entry_rows(), weight)
    pull = torch.addcmul(weighted_sum(boundary, weight, visit.read()), outflow[:, None], x, value=-1)
    mass = mass + outflow
    z = solve(torch.addcdiv(x, pull, torch.where(mass > 0, mass, 1)[:, None]), mass)
    visit.write(z)
    return z
