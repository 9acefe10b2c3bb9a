"""Signatures, diffused over several ranges.

With ``S = D^-½ A D^-½`` and a random ±1 row for each node in R, the inner product of two nodes' rows of ``f(S) R`` and
``g(S) R`` estimates their entry of ``f(S) g(S)``. So one solve for the whole graph gives Katz's index and personalized
PageRank for any pair.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.graph.training_graph import Match
from dist_dignn.jit import cached_njit
from dist_dignn.kernels import Csr, counter_rng, select_kernels
from dist_dignn.kernels.transfer import upload
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.pairs.adjacency import Adjacency

MUS = (0.25, 0.01)
TOLERANCE = 0.01
"""A width of several thousand would be needed to estimate an inner product that well."""
RANGES = 2 + len(MUS)
COSINES = RANGES * (RANGES + 1) // 2
CHANNELS_AT_ONCE = 64
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Signatures:
    rows: np.ndarray
    """float32, (nodes, ranges, width), each of unit length or zero."""
    lengths: np.ndarray
    """(nodes, ranges): what they were."""

    @classmethod
    def diffused(
        cls, graph: Adjacency, start: np.ndarray, *, own: bool, device: torch.device = CPU, backend: str = "auto"
    ) -> "Signatures":
        """Compute ``X``, ``S X``, and a solve on X for each of ``MUS``.

        Args:
            start: (nodes, width).
            own: Whether X is ``start``, and not ``S start``.
            device: Where the diffusion runs. It holds ``CHANNELS_AT_ONCE`` channels, and the host keeps the result.
            backend: The kernels there.
        """
        local = _local_graph(graph, device, backend)
        scale = local.degree.clamp(min=1).rsqrt()[:, None]

        def hop(x: Tensor) -> Tensor:
            return scale * local.multiply(scale * x)

        layers = [ImplicitDiffusion(1, mu, "normalized", TOLERANCE) for mu in MUS]
        rows = torch.empty(graph.nodes, RANGES, start.shape[1])
        for first in range(0, start.shape[1], CHANNELS_AT_ONCE):
            columns = slice(first, first + CHANNELS_AT_ONCE)
            x = upload(torch.from_numpy(start[:, columns].astype(np.float32)), device)
            x = x if own else hop(x)
            for index, z in enumerate([x, hop(x), *(layer.solver_for(x, local)(x) for layer in layers)]):
                rows[:, index, columns] = z.cpu()
        lengths = rows.norm(dim=2)
        return cls(rows.div_(lengths.clamp(min=1e-30)[:, :, None]).numpy(), lengths.numpy())

    def cosines(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each two ranges, the mean over which end takes which."""
        return _cosines(self.rows, sources, targets)


def random_signs(rows: int, width: int, random: np.random.Generator) -> np.ndarray:
    return 2 * random.integers(2, size=(rows, width), dtype=np.int8) - 1


def signs_by_id(match: Match, width: int, random: np.random.Generator) -> np.ndarray:
    """``random_signs`` on another graph: a node keeps the row that it had in training, and a new one hashes its id."""
    signs = random_signs(match.trained_nodes, width, random)[match.origins]
    keys = match.keys[~match.shared]
    streams = counter_rng.bits(counter_rng.row_keys(int(random.integers(2**63)), keys), keys >> 32)
    words = counter_rng.bits(streams[:, None], np.arange(-(-width // 32))).astype("<u4")
    signs[~match.shared] = 2 * np.unpackbits(words.view(np.uint8), 1, width).astype(np.int8) - 1
    return signs


def _local_graph(graph: Adjacency, device: torch.device, backend: str) -> LocalGraph:
    csr = Csr(torch.from_numpy(graph.offsets), torch.from_numpy(graph.neighbors), graph.nodes).to(device)
    degree = upload(torch.from_numpy(graph.degrees).float(), device)
    kernels = select_kernels(backend, device)
    mean_degree = csr.entries / max(csr.rows - graph.ignored, 1)
    return LocalGraph(csr, None, degree, True, Halo.empty(graph.nodes).to(device), kernels, mean_degree=mean_degree)


@cached_njit(nogil=True, fastmath=True)
def _cosines(rows: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    cosines = np.empty((len(sources), COSINES), np.float32)
    for pair in range(len(sources)):
        ours = rows[sources[pair]]
        theirs = rows[targets[pair]]
        index = 0
        for a in range(RANGES):
            for b in range(a, RANGES):
                total = np.float32(0)
                for channel in range(rows.shape[2]):
                    total += ours[a, channel] * theirs[b, channel] + ours[b, channel] * theirs[a, channel]
                cosines[pair, index] = total / 2
                index += 1
    return cosines
