"""Which worker owns each node of the graph."""

from dataclasses import dataclass

import numpy as np
import torch

from dist_dignn.distributed.arrays import Delivery, total
from dist_dignn.distributed.group import Group
from dist_dignn.distributed.halo import Halo


@dataclass(frozen=True, eq=False)
class Owners:
    """It lets a worker reach any node, and not only those of its halo. All methods but ``owns`` are collective.

    Attributes:
        group: The workers.
        ids: (owned,), this worker's nodes in the order of its rows.
        ranks: (nodes,) int32, each node's owner.
        rows: (nodes,) int32, each node's row there.
    """

    group: Group
    ids: np.ndarray
    ranks: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, group: Group, ids: np.ndarray, nodes: int) -> "Owners":
        places = np.zeros((2, nodes), np.int32)
        places[0, ids] = group.rank
        places[1, ids] = np.arange(len(ids))
        return cls(group, ids, *total(group, places))

    @classmethod
    def alone(cls, nodes: int) -> "Owners":
        """Of a graph that lies wholly in this process."""
        return cls.of(Group(), np.arange(nodes), nodes)

    @property
    def nodes(self) -> int:
        return len(self.ranks)

    def owns(self, nodes: np.ndarray) -> np.ndarray:
        return self.ranks[nodes] == self.group.rank

    def delivery(self, nodes: np.ndarray) -> Delivery:
        """Row k goes to the owner of ``nodes[k]``."""
        return Delivery(self.group, self.ranks[nodes])

    def of_all_nodes(self, values: np.ndarray) -> np.ndarray:
        """(nodes,), from a number for each of this worker's rows."""
        spread = np.zeros(self.nodes, values.dtype)
        spread[self.ids] = values
        return total(self.group, spread)

    def halo_of(self, nodes: np.ndarray) -> tuple[Halo, np.ndarray]:
        """The halo of those of ``nodes`` that others own, and each one's int32 row in its extended matrices."""
        rows = self.rows[nodes]
        remote = ~self.owns(nodes)
        keys = self.ranks[nodes[remote]].astype(np.int64) * self.nodes + rows[remote]
        keys, indices = np.unique(keys, return_inverse=True)
        rows[remote] = len(self.ids) + indices
        return Halo.plan(self.group, len(self.ids), *map(torch.from_numpy, np.divmod(keys, self.nodes))), rows

    def fetch(self, values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The rows of any ``nodes``, from the ``values`` that each worker has for its own."""
        halo, rows = self.halo_of(nodes)
        return halo.extend(torch.from_numpy(values)).numpy()[rows]
