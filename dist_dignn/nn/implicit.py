"""The implicit graph diffusion layer of DIGNN (the paper's equation 18)."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from dist_dignn.errors import InputError, suggest
from dist_dignn.kernels import check_backend
from dist_dignn.nn.equilibrium import SolveLog, equilibrium
from dist_dignn.nn.laplacians import LAPLACIANS, Geometry, neural_in_chunks
from dist_dignn.nn.ops.adjacency import graph_from_edges
from dist_dignn.parallel import LocalGraph
from dist_dignn.solvers import Solver


class ImplicitDiffusion(nn.Module):
    """The fixed point ``Z = X − ΔZ / μ`` over the whole graph, with ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``.

    Memory is O(edges + nodes · channels), forward and backward, whatever the number of sweeps.

    Args:
        channels: The width of the input and the output.
        mu: Any positive number. The smaller it is, the farther features spread.
        laplacian: ``"neural"``, ``"random_walk"``, ``"normalized"`` or ``"unnormalized"``. The neural one has the
            parameters ``theta_chi``, ``theta_phi`` and ``theta_varphi``; the others have none.
        tol: The relative error at which both solves stop.
        solver: ``"auto"``, ``"jacobi"``, ``"chebyshev"``, ``"cg"``, or ``"picard"``, the paper's iteration.
        max_sweeps: The cap on a solve. Reaching it raises a ``ConvergenceWarning``, once.
        backend: The kernels: ``"auto"``, ``"numba"``, ``"triton"``, ``"torch"`` or ``"torch_sparse"``.

    Attributes:
        solves: ``solves.forward`` and ``solves.backward`` hold the statistics of the latest solves.
    """

    def __init__(
        self,
        channels: int,
        mu: float = 2.5,
        laplacian: str = "neural",
        tol: float = 1e-4,
        *,
        solver: str = "auto",
        max_sweeps: int = 10_000,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        if channels < 1:
            raise InputError(f"channels must be at least 1, but it is {channels}.")
        if not 0 < mu < math.inf:
            raise InputError(f"mu must be positive and finite, but it is {mu}.")
        if laplacian not in LAPLACIANS:
            raise InputError(f"Unknown Laplacian {laplacian!r}. {suggest(laplacian, LAPLACIANS)}")
        check_backend(backend)
        self.channels, self.mu, self.laplacian, self.backend = channels, mu, laplacian, backend
        self._solver = Solver(solver, tol, max_sweeps)
        self.solves = SolveLog()
        if laplacian == "neural":
            self.theta_chi = nn.Linear(channels, channels, bias=False)
            self.theta_phi = nn.Linear(channels, channels, bias=False)
            self.theta_varphi = nn.Linear(channels, channels, bias=False)

    def reset_parameters(self) -> None:
        for theta in self.children():
            assert isinstance(theta, nn.Linear)
            theta.reset_parameters()

    def forward(self, x: Tensor, edge_index: Tensor | LocalGraph, edge_weight: Tensor | None = None) -> Tensor:
        """
        Args:
            x: (nodes, channels), float32 or float64.
            edge_index: (2, edges). Messages flow from ``edge_index[0]`` to ``edge_index[1]``, and repeated edges add
                up. Or PyG's ``adj_t``, as a sparse tensor of PyTorch or of torch-sparse. In the trainer, a model
                passes its ``WorkerGraph`` instead.
            edge_weight: (edges,), finite and not negative. It may require a gradient.
        """
        if x.dim() != 2 or x.shape[1] != self.channels:
            raise InputError(f"x must have shape (nodes, {self.channels}), but it has {tuple(x.shape)}.")
        device = x.device.type
        if torch.is_autocast_enabled(device):
            # A tolerance of 1e-4 means nothing in half precision.
            with torch.autocast(device, enabled=False):
                return self.forward(x.to(torch.promote_types(x.dtype, torch.float32)), edge_index, edge_weight)
        if x.dtype not in (torch.float32, torch.float64):
            raise InputError(f"x must be float32 or float64, but it is {x.dtype}.")

        graph = edge_index
        if not isinstance(graph, LocalGraph):
            graph = graph_from_edges(x, graph, edge_weight, self.backend)
        elif edge_weight is not None:
            raise InputError("A WorkerGraph brings its own edge weights. For other weights, use `diffuse`.")
        return self.solver_for(x, graph)(x)

    def geometry(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What the layer diffuses ``x`` with: ``edge_index`` sorted and without repeats, W on those edges, and χ."""
        graph = graph_from_edges(x, edge_index, edge_weight, self.backend)
        found = LAPLACIANS[self.laplacian](self, graph, x)
        assert found.weight is not None
        return torch.stack([graph.csr.columns.long(), graph.csr.entry_rows()]), found.weight, found.chi

    def solver_for(
        self, x: Tensor, graph: LocalGraph, chunks: tuple[list[slice], list[slice]] | None = None
    ) -> Callable[[Tensor], Tensor]:
        """The solve with the W and χ that ``x`` gives, for any channels. ``chunks`` of x bound the memory."""
        if chunks and self.laplacian == "neural":
            geometry = neural_in_chunks(self, graph, x, *chunks)
        else:
            geometry = LAPLACIANS[self.laplacian](self, graph, x)
        self.solves.observe(geometry.weight, geometry.chi)
        return partial(self._diffuse, graph, geometry)

    def _diffuse(self, graph: LocalGraph, geometry: Geometry, x: Tensor) -> Tensor:
        if geometry.scale is not None:
            x = x / geometry.scale[:, None]
        z = equilibrium(x, geometry.weight, self.mu * geometry.chi, graph, self._solver, self.solves)
        return z if geometry.scale is None else z * geometry.scale[:, None]

    def extra_repr(self) -> str:
        return f"{self.channels}, mu={self.mu}, laplacian={self.laplacian!r}, tol={self._solver.tol}"
