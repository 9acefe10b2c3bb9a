"""Elimination on a GPU, by level scheduling: the pivots that do not depend on each other are one launch.

The nodes are renumbered by level, with the core as the last. Each weight and each row of a substitution then gathers
its own terms from other levels, so nothing is scattered. A node's mass is its edge to a *ground* node, where z is 0.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr
from dist_dignn.kernels.transfer import upload
from dist_dignn.solvers.elimination_order import EliminationOrder, pairs_within
from dist_dignn.solvers.system import DiffusionSystem


@dataclass(frozen=True, eq=False)
class _Level:
    """The nodes that are eliminated together.

    Attributes:
        nodes: Their numbers.
        later: Their edges to the ground and to later levels. These are their rows of ``Lᵀ``.
        slots: Where the weights of those edges lie.
        terms: For each of those weights, the products that it is the sum of. The columns are the first factors.
        factors: (2, terms.entries), the other two.
        earlier: Their edges to earlier levels. These are their rows of L.
        earlier_entries: Where those edges lie in ``Schedule.earlier_slots``.
    """

    nodes: slice
    later: Csr
    slots: slice
    terms: Csr
    factors: Tensor
    earlier: Csr
    earlier_entries: slice


class Schedule:
    """The levels of an ``EliminationOrder``, on a device. It depends on the pattern alone.

    The factorization works on one vector of *values*: the weight of each slot, each node's inverse diagonal, the
    given weights, the given masses, and a 1. The factors of a term are indices into it.

    Attributes:
        levels: In order. The last is the core, whose nodes are not eliminated.
        slots: The number of edges in the filled graph, with those to the ground.
        numbers: (nodes,), each node's number.
        earlier_slots: The slot of each entry of L.
        core_slots: The slot of each entry of the core's pattern.
        core_mass_slots: The slot of each core node's mass.
    """

    def __init__(self, order: EliminationOrder, entries: int, device: torch.device) -> None:
        level = _level_of_nodes(order)
        nodes = len(level)
        numbers = np.argsort(np.argsort(level, kind="stable"))
        core_level = level[order.pivots].max(initial=-1) + 1
        bounds = offsets_of(np.bincount(level, minlength=core_level + 1)).tolist()

        # An edge belongs to the end that is eliminated first. Nothing is substituted along the edges of the core.
        pivot_slots = len(order.neighbors)
        owners = numbers[np.concatenate([order.slot_owners, np.arange(nodes)])]
        others = np.full(len(owners), nodes)
        others[:pivot_slots] = numbers[order.neighbors]
        by_owner = np.argsort(owners, kind="stable")
        slot_of = np.argsort(by_owner)
        later = offsets_of(np.bincount(owners, minlength=nodes))

        by_other = np.argsort(others[:pivot_slots], kind="stable")
        earlier = offsets_of(np.bincount(others[:pivot_slots], minlength=nodes))

        targets, factors = _terms(order, entries, slot_of, owners)
        factors = factors[:, np.argsort(targets, kind="stable")]
        terms = offsets_of(np.bincount(targets, minlength=len(owners)))

        def on_device(array: np.ndarray) -> Tensor:
            return upload(torch.from_numpy(np.ascontiguousarray(array, np.int32)), device)

        def rows_of(offsets: np.ndarray, columns: np.ndarray, rows: slice, width: int) -> tuple[Csr, slice]:
            own = offsets[rows.start : rows.stop + 1]
            span = slice(int(own[0]), int(own[-1]))
            longest = int(np.diff(own).max(initial=0))
            return Csr(upload(torch.from_numpy(own - own[0]), device), on_device(columns[span]), width, longest), span

        self.slots = len(owners)
        self.numbers = upload(torch.from_numpy(numbers), device)
        self.earlier_slots = on_device(slot_of[by_other])
        self.core_slots = on_device(slot_of[order.core_slots])
        self.core_mass_slots = on_device(slot_of[order.slots + order.core_nodes])
        self.levels: list[_Level] = []
        later_columns = others[by_owner]
        earlier_columns = owners[by_other]
        for first, last in pairwise(bounds):
            rows = slice(first, last)
            own_later, slots = rows_of(later, later_columns, rows, nodes + 1)
            own_terms, span = rows_of(terms, factors[0], slots, self.slots + 2 * nodes + entries + 1)
            own_earlier = rows_of(earlier, earlier_columns, rows, nodes + 1)
            self.levels.append(_Level(rows, own_later, slots, own_terms, on_device(factors[1:, span]), *own_earlier))


def _level_of_nodes(order: EliminationOrder) -> np.ndarray:
    """A pivot's level is the first after those of all pivots that it has been a neighbor of. The core's is last."""
    level = np.zeros(len(order.pivots) + len(order.core_nodes), np.int64)
    for first, last in pairwise(order.offsets[order.rounds]):
        np.maximum.at(level, order.neighbors[first:last], level[order.slot_owners[first:last]] + 1)
    level[order.core_nodes] = level[order.pivots].max(initial=-1) + 1
    return level


def _terms(
    order: EliminationOrder, entries: int, slot_of: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the products that make up the weights: what is given, and ``w_ki w_kj / diagonal_k`` from each pivot k.

    Args:
        entries: The number of given weights.
        slot_of: The schedule's slot for each slot of ``order``, and then for each node's mass.
        owners: For each of the same, the number of the node that it belongs to.

    Returns:
        The slot that each term is added to, (terms,), and its three factors, (3, terms).
    """
    nodes = len(slot_of) - order.slots
    inverses = len(slot_of)
    given = inverses + nodes
    one = given + entries + nodes
    masses = order.slots + np.arange(nodes)
    sources = given + np.concatenate([order.entries, entries + np.arange(nodes)])

    pivot_slots = np.arange(len(order.neighbors))
    first, second = pairs_within(np.diff(order.offsets))
    first = np.concatenate([first, pivot_slots])
    second = np.concatenate([second, masses[order.slot_owners[pivot_slots]]])

    targets = np.concatenate([order.entry_slots, masses, order.pair_slots, masses[order.neighbors]])
    from_given = np.stack([sources, np.full_like(sources, one), np.full_like(sources, one)])
    from_pivots = np.stack([slot_of[first], slot_of[second], inverses + owners[first]])
    return slot_of[targets], np.concatenate([from_given, from_pivots], axis=1)


class LevelFactors:
    """The factors of the pivots, with a launch for each level. ``Pivots`` describes the methods."""

    def __init__(self, schedule: Schedule, system: DiffusionSystem) -> None:
        kernels = system.graph.kernels
        mass = system.mass
        given = mass.new_ones(system.graph.csr.entries) if system.weight is None else system.weight.detach()
        values = torch.cat([mass.new_empty(schedule.slots + len(mass)), given, mass, mass.new_ones(1)])
        inverse = values[schedule.slots : schedule.slots + len(mass)]
        for level in schedule.levels:
            kernels.factorize(
                level.later, level.terms, level.factors, values, values[level.slots], inverse[level.nodes]
            )
        self._schedule = schedule
        self._kernels = kernels
        self._core = schedule.levels[-1].nodes
        inverse[self._core].fill_(1)
        self._inverse = inverse
        self._later = values
        self._earlier = kernels.take(values, schedule.earlier_slots)
        self.core_weight = kernels.take(values, schedule.core_slots)
        self.core_mass = kernels.take(values, schedule.core_mass_slots)

    def substitute_forward(self, rhs: Tensor) -> tuple[Tensor, Tensor]:
        z = rhs.new_zeros(len(rhs) + 1, rhs.shape[1]).index_copy_(0, self._schedule.numbers, rhs)
        z[:-1].mul_(self._inverse[:, None])
        for level in self._schedule.levels[1:]:
            self._gather(z, level.nodes, level.earlier, self._earlier[level.earlier_entries])
        return z, z[self._core]

    def substitute_back(self, z: Tensor, core: Tensor) -> Tensor:
        z[self._core] = core
        for level in reversed(self._schedule.levels[:-1]):
            self._gather(z, level.nodes, level.later, self._later[level.slots])
        return z.index_select(0, self._schedule.numbers)

    def _gather(self, z: Tensor, nodes: slice, edges: Csr, weight: Tensor) -> None:
        """``z_i += Σ_j w_ij z_j / diagonal_i``. It can work in place, since no edge joins two nodes of a level."""
        own = z[nodes]
        self._kernels.relax(edges, weight, z, own, self._inverse[nodes], 1.0, own)
