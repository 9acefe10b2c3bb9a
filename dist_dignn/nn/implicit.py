"""The implicit graph diffusion layer of DIGNN (the paper's equation 18)."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.distributed import LocalGraph
from dist_dignn.errors import InputError, suggest
from dist_dignn.kernels import check_backend
from dist_dignn.kernels.transfer import upload
from dist_dignn.nn.equilibrium import SolveLog, equilibrium, solve_core, solve_within
from dist_dignn.nn.laplacians import LAPLACIANS, Geometry, neural_in_chunks, neural_of_kinds
from dist_dignn.nn.ops.adjacency import graph_from_edges
from dist_dignn.solvers import Solver, spectral_gaps

LEEWAY = 10
"""A learned μ stays within this factor of its initial value, which bounds the cost of a solve."""


def range_in_hops(mu: float) -> float:
    """Return the hops over which influence falls to 1/e, on a road-like graph with the random-walk Laplacian."""
    return (2 * mu) ** -0.5


def _check_mu(mus: Tensor) -> None:
    if not ((mus > 0) & (mus < math.inf)).all():
        raise InputError(
            f"mu must stay positive and finite, but it has become {mus.tolist()}. To learn it, pass learn_mu=True, "
            "with a rate at which the loss stays finite."
        )


def _solve_on(graph: LocalGraph, geometry: Geometry, solve: Callable[..., Tensor], x: Tensor, mass: Tensor) -> Tensor:
    """Run ``solve(graph, weight, x, mass)``, with the nodes fixed that a mini-batch does not solve for."""
    if graph.core:
        assert geometry.weight is not None
        return solve_core(graph, geometry.weight, solve, x, mass)
    if cut := graph.boundary:
        assert cut.weight is not None
        scores = geometry.boundary_scores
        weight = cut.weight if scores is None else cut.weight * scores
        return solve_within(cut, weight, partial(solve, graph, geometry.weight), x, mass)
    return solve(graph, geometry.weight, x, mass)


class ImplicitDiffusion(nn.Module):
    """The fixed point ``Z = X − ΔZ / μ`` over the whole graph, with ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``.

    Memory is O(edges + nodes · channels), forward and backward, whatever the number of sweeps.

    Args:
        channels: The width of the input and the output.
        mu: Any positive number. The smaller it is, the farther features spread. Given several, the channels are cut
            into as many equal groups, each with its own μ and its own solve.
        laplacian: ``"neural"``, ``"random_walk"``, ``"normalized"`` or ``"unnormalized"``. The neural one has the
            parameters ``theta_chi``, ``theta_phi`` and ``theta_varphi``; the others have none.
        tol: The relative error at which both solves stop.
        train_tol: The same in training mode, if it is not ``tol``.
        learn_mu: Whether to learn each μ, within a factor of 10 of the given one. See ``current_mu``.
        solver: ``"auto"``, ``"jacobi"``, ``"chebyshev"``, ``"cg"``, ``"elimination"``, or the paper's ``"picard"``.
        max_sweeps: The cap on a solve. Reaching it raises a ``ConvergenceWarning``, once.
        backend: The kernels: ``"auto"``, ``"numba"``, ``"triton"``, ``"torch"`` or ``"torch_sparse"``.

    Attributes:
        solves: ``solves.forward`` and ``solves.backward`` hold the statistics of the latest solves. With several
            groups, they are those of the slowest.
    """

    def __init__(
        self,
        channels: int,
        mu: float | Sequence[float] = 2.5,
        laplacian: str = "neural",
        tol: float = 1e-4,
        *,
        train_tol: float | None = None,
        learn_mu: bool = False,
        solver: str = "auto",
        max_sweeps: int = 10_000,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        if channels < 1:
            raise InputError(f"channels must be at least 1, but it is {channels}.")
        starts = torch.as_tensor(mu, dtype=torch.float64, device="cpu")
        if starts.dim() > 1 or not starts.numel() or not ((starts > 0) & (starts < math.inf)).all():
            raise InputError(f"mu must be positive and finite, or a list of such numbers, but it is {mu}.")
        if channels % starts.numel():
            raise InputError(
                f"{channels} channels cannot be cut into {starts.numel()} equal groups. "
                "Make channels a multiple of the number of mu's values."
            )
        if laplacian not in LAPLACIANS:
            raise InputError(f"Unknown Laplacian {laplacian!r}. {suggest(laplacian, LAPLACIANS)}")
        check_backend(backend)
        self.channels = channels
        self.mu = starts.tolist()
        self.laplacian = laplacian
        self.backend = backend
        self.groups = starts.numel()
        self.mu_shift = nn.Parameter(torch.zeros(self.groups)) if learn_mu else None
        self._solver = Solver(solver, tol, max_sweeps)
        self._training_solver = Solver(solver, train_tol or tol, max_sweeps)
        self.solves = SolveLog()
        self._shorter_solves = SolveLog()
        if laplacian == "neural":
            self.theta_chi = nn.Linear(channels, channels, bias=False)
            self.theta_phi = nn.Linear(channels, channels, bias=False)
            self.theta_varphi = nn.Linear(channels, channels, bias=False)
        self._edge_mask()

    def _edge_mask(self) -> Any:
        """Return the module that takes an explainer's edge mask, or ``None`` if PyG's layers are not loaded yet.

        No explainer can exist before they are, and loading them takes seconds.
        """
        if "edge_mask" not in self._modules and "torch_geometric.nn" in sys.modules:
            from dist_dignn.nn.edge_masks import EdgeMask

            self.edge_mask = EdgeMask()
        return self._modules.get("edge_mask")

    def reset_parameters(self) -> None:
        """Initialize the three Θ again, and reset a learned μ to its initial value."""
        for theta in self.children():
            if isinstance(theta, nn.Linear):
                theta.reset_parameters()
        if self.mu_shift is not None:
            nn.init.zeros_(self.mu_shift)

    def current_mu(self) -> Tensor:
        """Return the μ of each group of channels.

        A learned μ is ``mu · exp(b · tanh(mu_shift / b))`` with ``b = ln 10``. Otherwise it is the given ``mu``.

        Returns:
            (groups,), in float64.
        """
        starts = torch.as_tensor(self.mu, dtype=torch.float64, device="cpu").reshape(-1)
        _check_mu(starts)
        if self.mu_shift is None:
            return starts
        bound = math.log(LEEWAY)
        return upload(starts, self.mu_shift.device) * torch.exp(bound * torch.tanh(self.mu_shift.double() / bound))

    def mean_steps(self) -> float:
        """Return ``1 / μ`` for the smallest given μ: the mean length of the random walks that the solve averages."""
        return 1 / float(torch.as_tensor(self.mu, dtype=torch.float64, device="cpu").min())

    def forward(self, x: Tensor, edge_index: Tensor | LocalGraph, edge_weight: Tensor | None = None) -> Tensor:
        """Diffuse ``x`` over the graph, by solving ``(diag(μχ + d) − W) Z = μχ ⊙ X`` with ``d_i = Σ_j W_ij``.

        Args:
            x: (nodes, channels), float32 or float64.
            edge_index: (2, edges). Messages flow from ``edge_index[0]`` to ``edge_index[1]``, and repeated edges add
                up. It may also be PyG's ``adj_t``, as a sparse tensor of PyTorch or of torch-sparse. In the trainer, a
                model passes its ``WorkerGraph`` instead.
            edge_weight: (edges,), finite and not negative. It may require a gradient. The edge mask of a PyG
                ``Explainer`` multiplies it.

        Returns:
            The node embeddings Z, (nodes, channels).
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

        if isinstance(edge_index, LocalGraph):
            if edge_weight is not None:
                raise InputError("A WorkerGraph brings its own edge weights. For other weights, use `diffuse`.")
            return self.solver_for(x, edge_index)(x)
        mask = self._edge_mask()
        _check_mu(self.current_mu())
        weight = mask.applied(edge_index, edge_weight) if mask else edge_weight
        z = self.solver_for(x, graph_from_edges(x, edge_index, weight, self.backend))(x)
        return mask(z) if mask else z

    def geometry(
        self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the W and χ with which the layer would diffuse ``x``.

        Args:
            x: (nodes, channels).
            edge_index: (2, edges), as in ``forward``.
            edge_weight: (edges,), as in ``forward``.

        Returns:
            The ``edge_index`` sorted and without repeats, (2, distinct edges); W on those edges, (distinct edges,); and
            χ, (nodes,).
        """
        graph = graph_from_edges(x, edge_index, edge_weight, self.backend)
        found = LAPLACIANS[self.laplacian](self, graph, x)
        assert found.weight is not None
        return torch.stack([graph.csr.columns.long(), graph.csr.entry_rows()]), found.weight, found.chi

    def solver_for(
        self,
        x: Tensor,
        graph: LocalGraph,
        chunks: tuple[list[slice], list[slice]] | None = None,
        gaps: Sequence[float] | None = None,
        kinds: Tensor | None = None,
    ) -> Callable[[Tensor], Tensor]:
        """Compute W and χ from ``x`` once, and return the function that diffuses an input with them.

        Args:
            x: (nodes, channels), or (kinds, channels) if ``kinds`` is given.
            graph: This worker's rows of the graph.
            chunks: Slices of the rows and of the channels of ``x``. The neural Laplacian is computed one slice at a
                time, in bounded memory and without gradients.
            gaps: Each group's ``spectral_gaps``, if they have been read from the device already.
            kinds: (nodes,), for nodes that share their features: node i has the row ``x[kinds[i]]``.

        Returns:
            A function from X to Z, both (nodes, channels). With a single μ, it takes any number of channels.
        """
        if kinds is not None and self.laplacian == "neural":
            geometry = neural_of_kinds(self, graph, x, kinds)
        elif chunks and self.laplacian == "neural":
            geometry = neural_in_chunks(self, graph, x, *chunks)
        else:
            geometry = LAPLACIANS[self.laplacian](self, graph, x)
        self.solves.observe(geometry.weight, geometry.chi)
        mus = self.current_mu() if self.mu_shift is not None else upload(self.current_mu(), x.device)
        gaps = gaps or spectral_gaps(graph, geometry.weight, geometry.chi, mus)
        return partial(self._diffuse, graph, geometry, mus.to(geometry.chi.dtype), gaps)

    def _diffuse(self, graph: LocalGraph, geometry: Geometry, mus: Tensor, gaps: Sequence[float], x: Tensor) -> Tensor:
        assert self.groups == 1 or x.shape[1] == self.channels, "Channels of different μ cannot be mixed or left out."
        if geometry.scale is not None:
            x = x / geometry.scale[:, None]
        solved = []
        for part, mu, gap in zip(x.chunk(self.groups, 1) if self.groups > 1 else [x], mus, gaps, strict=True):
            log = self._shorter_solves if gap > min(gaps) else self.solves
            solve = partial(self._solve, log, gap)
            solved.append(_solve_on(graph, geometry, solve, part, mu * geometry.chi))
        z = torch.cat(solved, 1) if self.groups > 1 else solved[0]
        return z if geometry.scale is None else z * geometry.scale[: len(z), None]

    def _solve(
        self, log: SolveLog, gap: float, graph: LocalGraph, weight: Tensor | None, x: Tensor, mass: Tensor
    ) -> Tensor:
        solver = self._training_solver if self.training else self._solver
        return equilibrium(x, weight, mass, graph, solver, log, gap)

    def extra_repr(self) -> str:
        learned = ", learn_mu=True" * (self.mu_shift is not None)
        return f"{self.channels}, mu={self.mu}{learned}, laplacian={self.laplacian!r}, tol={self._solver.tol}"
