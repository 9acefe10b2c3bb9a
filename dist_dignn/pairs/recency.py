"""How recent the edges are. An edge's age is the share of the graph's edges that came later, so no unit matters."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.ranking import runs
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.pairs.adjacency import Adjacency

RECENT = 0.1
"""The age at which an edge counts 1/e towards recent popularity."""
LIFETIMES = (0.01, RECENT, 0.4)
OWN_LIFETIME = 5
"""Among the edges of one node, in edges."""
NODE_COLUMNS = len(LIFETIMES) + 2
ENTRY_COLUMNS = 2
SMALL_AGE = 1e-3


@dataclass(frozen=True, eq=False)
class Recency:
    """What the times of the visible edges say. A repeated edge has its latest time.

    Attributes:
        popularity: (nodes,), the degree, in which an edge counts less as it ages.
        of_nodes: (owned, ``NODE_COLUMNS``), such degrees, and the ages of the latest and of the first edge.
        of_entries: (entries, ``ENTRY_COLUMNS``), what an edge counts among all edges, and among those of its row.
    """

    popularity: np.ndarray
    of_nodes: np.ndarray
    of_entries: np.ndarray

    @classmethod
    def of(cls, graph: Adjacency, edges: EdgeRows) -> "Recency":
        """``graph`` is made of the ``edges`` of all workers. If those have no times, they all tie."""
        owned = len(graph.owners.ids)
        rows = graph.entry_rows()
        later = runs(graph.owners.group, -_latest_times(graph, rows, edges))
        ages = later / max(graph.entries, 1)
        own_ages = runs(Group(), rows * graph.entries + later[0]) - graph.offsets[rows]

        def degrees(lifetime: float) -> np.ndarray:
            return np.bincount(rows, _decayed(ages, lifetime), owned).astype(np.float32)

        latest = np.ones(owned)
        first = np.zeros(owned)
        np.minimum.at(latest, rows, ages[0])
        np.maximum.at(first, rows, ages[1])
        columns = [np.log1p(degrees(lifetime)) for lifetime in LIFETIMES]
        columns += [np.log(age + SMALL_AGE) for age in (latest, first)]
        weights = _decayed(ages, RECENT), _decayed(own_ages, OWN_LIFETIME)
        popularity = graph.owners.of_all_nodes(degrees(RECENT))
        return cls(popularity, np.stack(columns, 1, dtype=np.float32), np.stack(weights, 1, dtype=np.float32))


def _latest_times(graph: Adjacency, rows: np.ndarray, edges: EdgeRows) -> np.ndarray:
    """Of each entry."""
    if edges.times is None:
        return np.zeros(len(rows))
    joining = edges.sources != edges.targets
    ends = np.stack([edges.sources, edges.targets])[:, joining]
    keys = graph.keys(rows, graph.neighbors)
    times = np.full(len(rows), -np.inf)
    for own, other in (ends, ends[::-1]):
        delivery = graph.owners.delivery(own)
        entries = np.searchsorted(keys, graph.keys(graph.owners.rows[delivery.send(own)], delivery.send(other)))
        np.maximum.at(times, entries, delivery.send(edges.times[joining]))
    return times


def _decayed(ages: np.ndarray, lifetime: float) -> np.ndarray:
    """The mean of ``exp(−age / lifetime)`` from ``ages[0]`` to ``ages[1]``, so that edges of one day count alike."""
    span = (ages[1] - ages[0]) / lifetime
    return np.exp(-ages[0] / lifetime) * -np.expm1(-span) / span
