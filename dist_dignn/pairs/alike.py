"""The nodes whose features are most like a source's."""

import numpy as np
import torch

from dist_dignn.distributed.arrays import Delivery
from dist_dignn.distributed.owners import Owners
from dist_dignn.graph.block import index_among_equals
from dist_dignn.graph.store import NO_SIDE

CELL = 2**13
"""Features are compared within cells of about so many nodes."""
LARGEST_CELL = 8 * CELL
"""Nodes with equal features all fall into one cell."""


class Alike:
    """It finds the targets in a source's cell that have the largest cosine with it. Each cell lies at one worker.

    Args:
        owners: Of the nodes.
        rows: (owned, width), the diffused features.
        sides: (nodes,).
        targets: Those of all workers, in the order that decides ties.
        count: How many are found for a source.
    """

    def __init__(self, owners: Owners, rows: np.ndarray, sides: np.ndarray, targets: np.ndarray, count: int) -> None:
        self._owners = owners
        self._sides = sides
        self._count = count
        unit = torch.nn.functional.normalize(torch.from_numpy(rows))
        self._rows = unit.numpy()
        chosen = np.random.default_rng(0).permutation(targets)[: 1 + len(targets) // CELL]
        centers = torch.from_numpy(owners.fetch(self._rows, chosen))
        self._cells = torch.cat([(chunk @ centers.T).argmax(1) for chunk in unit.split(CELL)]).numpy()

        own = np.flatnonzero(owners.owns(targets))
        cells = self._cells[owners.rows[targets[own]]]
        order = np.argsort(cells, kind="stable")
        order = order[index_among_equals(cells[order]) < LARGEST_CELL]
        members = targets[own[order]]
        delivery = Delivery(owners.group, cells[order] % owners.group.size)
        self._member_cells = delivery.sort_by(cells[order] * len(targets) + own[order]) // len(targets)
        self._members = delivery.send(members)
        self._member_rows = delivery.send(self._rows[owners.rows[members]])

    def of(self, sources: np.ndarray) -> np.ndarray:
        """(sources, count), for some of this worker's nodes. −1 fills up a row."""
        own = self._owners.rows[sources]
        delivery = Delivery(self._owners.group, self._cells[own] % self._owners.group.size)
        cells, rows, sides = map(delivery.send, (self._cells[own], self._rows[own], self._sides[sources]))
        found = np.full((len(cells), self._count), -1)
        for cell in np.unique(cells):
            asking = np.flatnonzero(cells == cell)
            first, end = np.searchsorted(self._member_cells, [cell, cell + 1])
            some = slice(first, min(end, first + LARGEST_CELL))
            members = self._members[some]
            cosines = torch.from_numpy(rows[asking]) @ torch.from_numpy(self._member_rows[some]).T
            same_side = (sides[asking, None] == self._sides[members]) & (sides[asking, None] != NO_SIDE)
            cosines.masked_fill_(torch.from_numpy(same_side), -2)
            best = cosines.topk(min(self._count, len(members)), sorted=False).indices.numpy()
            found[asking, : best.shape[1]] = members[best]
        return delivery.reply(found)
