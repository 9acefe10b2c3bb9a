"""Signatures, diffused over several ranges.

With ``S = D^-½ A D^-½`` and a random ±1 row for each node in R, the inner product of two nodes' rows of ``f(S) R`` and
``g(S) R`` estimates their entry of ``f(S) g(S)``. So one solve for the whole graph gives Katz's index and personalized
PageRank for any pair.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dist_dignn.allocation import release_blocks
from dist_dignn.config import Plan
from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.arrays import rounds
from dist_dignn.distributed.owners import Owners
from dist_dignn.graph.training_graph import Match
from dist_dignn.jit import cached_njit
from dist_dignn.kernels import Csr, counter_rng, select_kernels
from dist_dignn.kernels.transfer import upload
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.solvers import ROAD_LIKE

MUS = (0.25, 0.01)
TOLERANCE = 0.01
"""A width of several thousand would be needed to estimate an inner product that well."""
ELIMINATION_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
"""The error of sweeps is the same on any partition. That of an elimination is not, so it must be far smaller."""
RANGES = 2 + len(MUS)
COSINES = RANGES * (RANGES + 1) // 2
CHANNELS_AT_ONCE = 64
SIGNS_AT_ONCE = 2**14
"""In rows. A multiple of four, so that the blocks continue one stream."""
FETCHED_NUMBERS = 2**21
LARGE_BYTES = 2**22
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Signatures:
    """Those of a worker's nodes."""

    owners: Owners
    rows: np.ndarray
    """float32, (owned, ranges, width), each of unit length or zero."""
    lengths: np.ndarray
    """(owned, ranges): what they were."""

    def cosines(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each two ranges, the mean over which end takes which. The sources' owners fetch each target once."""
        owners = self.owners
        delivery = owners.delivery(sources)
        rows = owners.rows[delivery.send(sources)]
        targets = delivery.send(targets)
        found = np.empty((len(rows), COSINES), np.float32)
        own = owners.owns(targets)
        found[own] = _cosines(self.rows, rows[own], self.rows, owners.rows[targets[own]])
        remote = np.flatnonzero(~own)[np.argsort(targets[~own])]
        bounds = np.append(np.unique(targets[remote], return_index=True)[1], len(remote))
        for some in rounds(owners.group, len(bounds) - 1, 1 + FETCHED_NUMBERS // (RANGES * self.rows.shape[2])):
            pairs = remote[bounds[some.start] : bounds[some.stop]]
            halo, indices = owners.halo_of(targets[pairs])
            fetched = halo.receive(torch.from_numpy(self.rows)).numpy()
            found[pairs] = _cosines(self.rows, rows[pairs], fetched, indices - halo.owned)
        return delivery.reply(found)

    def own_cosines(self) -> np.ndarray:
        """Between the ranges of each of this worker's nodes."""
        rows = np.arange(len(self.rows), dtype=np.int32)
        return _cosines(self.rows, rows, self.rows, rows)


class Diffusion:
    """The solves that all workers run together on one graph.

    Args:
        graph: This worker's rows of it.
        config: It has the kernels and the precision.
        device: It holds ``CHANNELS_AT_ONCE`` channels, and the host keeps the result. Signatures are float32, so a run
            in float64 leaves them to the CPU: a GPU's rounding would show in its results.
        ignored: Isolated nodes that must not count in the mean degree, by which a solver is chosen.
    """

    def __init__(self, graph: Adjacency, config: Plan, device: torch.device = CPU, ignored: int = 0) -> None:
        self._owners = graph.owners
        self.device = device if config.dtype == "float32" else CPU
        mean_degree = graph.entries / max(graph.nodes - ignored, 1)
        self._graph = _local_graph(graph, config, self.device, mean_degree)
        self._layers = [ImplicitDiffusion(1, mu, "normalized", TOLERANCE) for mu in MUS]
        if mean_degree <= ROAD_LIKE:
            tolerance = ELIMINATION_TOLERANCES[config.dtype]
            self._layers[-1] = ImplicitDiffusion(1, MUS[-1], "normalized", tolerance, solver="elimination")

    def __call__(self, start: np.ndarray, *, own: bool) -> Signatures:
        """Compute ``X``, ``S X``, and a solve on X for each of ``MUS``.

        Args:
            start: (owned, width).
            own: Whether X is ``start``, and not ``S start``.
        """
        graph = self._graph
        scale = graph.degree.clamp(min=1).rsqrt()[:, None]

        def hop(x: Tensor) -> Tensor:
            return scale * graph.multiply(scale * x)

        solves = (layer.solver_for(scale, graph) for layer in self._layers)
        ranges: list[Callable[[Tensor], Tensor]] = [lambda x: x, hop, *solves]
        rows = torch.empty(len(start), RANGES, start.shape[1])
        for first in range(0, start.shape[1], CHANNELS_AT_ONCE):
            columns = slice(first, first + CHANNELS_AT_ONCE)
            x = upload(torch.from_numpy(start[:, columns].astype(np.float32)), self.device)
            x = x if own else hop(x)
            for index, diffuse in enumerate(ranges):
                rows[:, index, columns] = diffuse(x).cpu()
                if x.nbytes > LARGE_BYTES:
                    release_blocks()
        lengths = rows.norm(dim=2)
        return Signatures(self._owners, rows.div_(lengths.clamp(min=1e-30)[:, :, None]).numpy(), lengths.numpy())


def random_signs(wanted: np.ndarray, rows: int, width: int, random: np.random.Generator) -> np.ndarray:
    """The ``wanted`` rows of a random matrix of ±1 with so many ``rows``. A negative one stays zero."""
    signs = np.zeros((len(wanted), width), np.int8)
    order = np.argsort(wanted)
    ascending = wanted[order]
    for first in range(0, rows, SIGNS_AT_ONCE):
        block = random.integers(2, size=(min(SIGNS_AT_ONCE, rows - first), width), dtype=np.int8)
        some = slice(*np.searchsorted(ascending, [first, first + len(block)]))
        signs[order[some]] = 2 * block[ascending[some] - first] - 1
    return signs


def signs_by_id(nodes: np.ndarray, match: Match, width: int, random: np.random.Generator) -> np.ndarray:
    """``random_signs`` on another graph: a node keeps the row that it had in training, and a new one hashes its id."""
    signs = random_signs(match.origins[nodes], match.trained_nodes, width, random)
    new = ~match.shared[nodes]
    keys = match.keys[nodes[new]]
    streams = counter_rng.bits(counter_rng.row_keys(int(random.integers(2**63)), keys), keys >> 32)
    words = counter_rng.bits(streams[:, None], np.arange(-(-width // 32))).astype("<u4")
    signs[new] = 2 * np.unpackbits(words.view(np.uint8), 1, width).astype(np.int8) - 1
    return signs


def _local_graph(graph: Adjacency, config: Plan, device: torch.device, mean_degree: float) -> LocalGraph:
    halo, columns = graph.owners.halo_of(graph.neighbors)
    csr = Csr(torch.from_numpy(graph.offsets), torch.from_numpy(columns), halo.owned + halo.size).to(device)
    halo = halo.to(device)
    degree = upload(torch.from_numpy(np.diff(graph.offsets)).float(), device)
    kernels = select_kernels("numba" if device == CPU else config.backend, device)
    return LocalGraph(csr, None, degree, True, halo, kernels, mean_degree=mean_degree)


@cached_njit(nogil=True, fastmath=True)
def _cosines(rows: np.ndarray, sources: np.ndarray, others: np.ndarray, targets: np.ndarray) -> np.ndarray:
    cosines = np.empty((len(sources), COSINES), np.float32)
    for pair in range(len(sources)):
        ours = rows[sources[pair]]
        theirs = others[targets[pair]]
        index = 0
        for a in range(RANGES):
            for b in range(a, RANGES):
                total = np.float32(0)
                for channel in range(rows.shape[2]):
                    total += ours[a, channel] * theirs[b, channel] + ours[b, channel] * theirs[a, channel]
                cosines[pair, index] = total / 2
                index += 1
    return cosines
