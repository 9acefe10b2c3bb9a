"""The edges that a pair may be judged by, as one undirected graph that remembers their directions.

A worker holds the neighbor lists of its own nodes, and fetches others for as long as it needs them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from dist_dignn.distributed.arrays import Delivery
from dist_dignn.distributed.owners import Owners
from dist_dignn.graph.block import distinct, offsets_of
from dist_dignn.pairs.components import components

OUT = 1
IN = 2
"""The bits of an entry's direction, as seen from its row."""
HUB = 1024
"""No walk, and no path of three hops, leads through a node with more neighbors. It bounds the work for each edge."""
MISSING = -1
FETCHED_ENTRIES = 2**22
"""A worker fetches about so many at a time, or as many as it has itself."""


class Lists(NamedTuple):
    """The neighbor lists of some nodes, as the kernels read them.

    Attributes:
        starts: (nodes,) int64, each node's first entry, or ``MISSING``.
        degrees: (nodes,) int64, of all nodes.
        neighbors: (entries,) int32.
        values: (entries, ...), whatever else a kernel reads of an entry.
    """

    starts: np.ndarray
    degrees: np.ndarray
    neighbors: np.ndarray
    values: np.ndarray


Kernel = Callable[[Lists, np.ndarray, np.ndarray], np.ndarray]
"""From pairs in the order of their first ends, a row for each."""


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Methods that take nodes are collective.

    Attributes:
        owners: Their ``ids`` are the nodes of the rows.
        positions: As in ``PairKeys``.
        offsets: (owned + 1,) int64.
        neighbors: (entries,) int32. In each row they ascend by position, and lack the node itself.
        directions: (entries,) int8.
        degrees: (nodes,) int64.
    """

    owners: Owners
    positions: np.ndarray
    offsets: np.ndarray
    neighbors: np.ndarray
    directions: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, owners: Owners, positions: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> "Adjacency":
        """Of the edges that all workers give."""
        kept = sources != targets
        ends = sources[kept], targets[kept]

        def rows_of(near: np.ndarray, far: np.ndarray) -> scipy.sparse.csr_array:
            delivery = owners.delivery(near)
            entries = owners.rows[delivery.send(near)], positions[delivery.send(far)].astype(np.int32)
            shape = len(owners.ids), owners.nodes
            return scipy.sparse.csr_array((np.ones(len(entries[0]), bool), entries), shape).astype(np.int8)

        both = (OUT * rows_of(*ends) + IN * rows_of(*ends[::-1])).tocsr()
        both.sort_indices()
        order = np.empty(owners.nodes, np.int32)
        order[positions] = np.arange(owners.nodes)
        offsets = both.indptr.astype(np.int64)
        return cls(owners, positions, offsets, order[both.indices], both.data, owners.of_all_nodes(np.diff(offsets)))

    @property
    def nodes(self) -> int:
        return self.owners.nodes

    @cached_property
    def entries(self) -> int:
        """Of all workers."""
        return int(self.degrees.sum())

    def entry_rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.owners.ids)), np.diff(self.offsets))

    def keys(self, rows: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """They ascend over this worker's entries."""
        return rows.astype(np.int64) * self.nodes + self.positions[neighbors]

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """From a whole number for each entry."""
        return np.diff(offsets_of(values)[self.offsets])

    def components(self) -> np.ndarray:
        """(nodes,), the lowest position in each one's component. Every worker must call it."""
        ends = self.positions[self.owners.ids].repeat(np.diff(self.offsets)), self.positions[self.neighbors]
        return components(self.owners.group, self.nodes, *ends)[self.positions]

    def neighbor(self, nodes: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The one with that index in each node's list."""
        delivery = self.owners.delivery(nodes)
        return delivery.reply(self.neighbors[self._starts[delivery.send(nodes)] + delivery.send(indices)])

    @cached_property
    def _starts(self) -> np.ndarray:
        starts = np.full(self.nodes, MISSING)
        starts[self.owners.ids] = self.offsets[:-1]
        return starts

    def _entries_of(self, own: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The first ``lengths`` of each of these nodes."""
        offsets = offsets_of(lengths)
        return np.repeat(self._starts[own] - offsets[:-1], lengths) + np.arange(offsets[-1])

    def lists(self, nodes: np.ndarray, values: np.ndarray, longest: int | None = None) -> Lists:
        """This worker's own, and those of ``nodes``, which end after the ``longest`` entries."""
        owners = self.owners
        remote = distinct(nodes[~owners.owns(nodes)]).astype(np.int32)
        remote = remote[np.argsort(owners.ranks[remote], kind="stable")]
        asking = owners.delivery(remote)
        asked = asking.send(remote)
        askers = asking.send(np.full(len(remote), owners.group.rank))
        lengths = self.degrees[asked].clip(0, longest)
        entries = self._entries_of(asked, lengths)
        answering = Delivery(owners.group, askers.repeat(lengths))
        fetched = answering.send(self.neighbors[entries]), answering.send(values[entries])
        if not len(remote):
            return Lists(self._starts, self.degrees, self.neighbors, values)
        starts = self._starts.copy()
        starts[remote] = len(self.neighbors) + offsets_of(self.degrees[remote].clip(0, longest))[:-1]
        return Lists(starts, self.degrees, *map(np.concatenate, zip((self.neighbors, values), fetched, strict=True)))

    def compare(self, kernel: Kernel, first: np.ndarray, second: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Run ``kernel`` on any pairs, at the owners of their ``first`` ends.

        It may read the lists of both ends, and those of the first end's neighbors that are no hubs.
        """
        delivery = self.owners.delivery(first)
        first = delivery.sort_by(first.astype(np.int32))
        second = delivery.send(second.astype(np.int32))
        turns = self._turns(first, second)
        found = []
        for turn in range(1 + max(self.owners.group.gather(int(turns.max(initial=0))))):
            some = slice(*np.searchsorted(turns, [turn, turn + 1]))
            lists = self.lists(np.concatenate([second[some], self._middles(first[some])]), values)
            found.append(kernel(lists, first[some], second[some]))
        return delivery.reply(np.concatenate(found))

    @cached_property
    def _remote_entries(self) -> np.ndarray:
        """For each row, those in the lists of its neighbors that are no hubs, and that others own."""
        lengths = self.degrees * (self.degrees <= HUB)
        lengths[self.owners.ids] = 0
        return self.row_sums(lengths[self.neighbors])

    def _middles(self, own: np.ndarray) -> np.ndarray:
        own = distinct(own[self._remote_entries[self.owners.rows[own]] > 0])
        middles = self.neighbors[self._entries_of(own, self.degrees[own])]
        return middles[self.degrees[middles] <= HUB]

    def _turns(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """An ascending number for each pair, such that the pairs of one turn need a bounded number of entries."""
        room = max(FETCHED_ENTRIES, len(self.neighbors))
        if self.entries - len(self.neighbors) <= room:
            return np.zeros(len(first), np.int64)
        needed = self.degrees[second] * ~self.owners.owns(second)
        needed += self._remote_entries[self.owners.rows[first]] * (np.diff(first, prepend=MISSING) > 0)
        return np.unique(needed.cumsum() // room, return_inverse=True)[1]
