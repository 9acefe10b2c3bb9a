"""A part of the edge table, in which each pair of nodes has all of its rows or none."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from dist_dignn.graph.block import TEST, VAL, is_labelled
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.training_graph import Match
from dist_dignn.pairs.keys import HASH_FACTOR, PairKeys, among, index_in


@dataclass(frozen=True, eq=False)
class EdgeSplit:
    """Which of these rows train, validate and test. Rows of one group always go together."""

    groups: np.ndarray
    asked: np.ndarray
    """Whether the row is an example."""
    roles: np.ndarray
    """A row that is ``UNUSED`` is in the graph, but is no example."""

    @property
    def visible(self) -> np.ndarray:
        """The rows of the graph that is trained on."""
        return (self.roles != VAL) & (self.roles != TEST)

    def examples(self, role: int) -> np.ndarray:
        return np.flatnonzero(self.asked & (self.roles == role))

    def count_groups(self, rows: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[rows])))


class PairRows:
    """``numbers`` are those of the ``edges`` in the table, ascending."""

    HELD_OUT: ClassVar[tuple[float, float]]
    """The shares that validate and test."""

    def __init__(self, keys: PairKeys, edges: EdgeRows, numbers: np.ndarray) -> None:
        self.keys = keys
        self.edges = edges
        self.numbers = numbers

    @classmethod
    def keys_for(cls, graph: GraphInfo, trained: GraphInfo, match: Match | None = None) -> PairKeys:
        return PairKeys(graph, trained, match, ordered=False)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending keys of the pairs that have a row, and each row's index among them."""
        return np.unique(self.keys.of(self.edges.sources, self.edges.targets), return_inverse=True)

    @cached_property
    def groups(self) -> np.ndarray:
        """Of the rows that are hidden together. They are numbered from 0, in the order of their pairs."""
        return self.pairs[1]

    @property
    def group_count(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """Those that have one of these ``rows``, ascending."""
        return np.flatnonzero(np.bincount(self.groups[rows]))

    def homes(self, groups: np.ndarray) -> np.ndarray:
        """The position of each one's home."""
        pairs = np.empty(self.group_count, np.int64)
        pairs[self.groups] = self.pairs[1]
        return self.pairs[0][pairs[groups]] // self.keys.nodes

    def first_times(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each group, the earliest time among these ``rows``; or infinity."""
        assert self.edges.times is not None
        times = np.full(self.group_count, np.inf)
        np.minimum.at(times, self.groups[rows], self.edges.times[rows])
        return times

    @cached_property
    def asked(self) -> np.ndarray:
        """Whether each row can be an example."""
        raise NotImplementedError

    def hashes(self, *, ordered: bool = False) -> np.ndarray:
        """For each row, an int64 that is the same for the same example in any graph."""
        return self.keys.hashes(self.edges, ordered=ordered)

    def split(self, roles: np.ndarray, held_out_from: float | None = None) -> EdgeSplit:
        """From the ``roles`` of the groups. In a split by time, those from ``held_out_from`` on are held out.

        On another graph, a row that the model was trained or validated on is no example.
        """
        asked = self.asked
        if self.keys.match is not None and self.keys.match.trained_pairs is not None:
            asked = asked & ~among(self.hashes(), self.keys.match.trained_pairs)
        return EdgeSplit(self.groups, asked, roles[self.groups])


class LinkRows(PairRows):
    HELD_OUT = 0.05, 0.1

    @cached_property
    def asked(self) -> np.ndarray:
        """Each link once: at its earliest row, if the rows have times."""
        edges = self.edges
        asked = np.zeros(len(edges), bool)
        order = np.arange(len(edges)) if edges.times is None else np.argsort(edges.times, kind="stable")
        links = self.groups if self.keys.graph.symmetric else self.keys.directed(edges.sources, edges.targets)
        asked[order[np.unique(links[order], return_index=True)[1]]] = True
        return asked & (edges.sources != edges.targets)

    def split(self, roles: np.ndarray, held_out_from: float | None = None) -> EdgeSplit:
        """A pair that was joined in the past is no link of the future, but its later rows are hidden all the same."""
        split = super().split(roles)
        if held_out_from is None or self.edges.times is None:
            return split
        late = split.visible & (self.edges.times >= held_out_from)
        return replace(split, asked=split.asked & ~late, roles=np.where(late, VAL, split.roles))


class LabelledRows(PairRows):
    HELD_OUT = 0.1, 0.1

    def __init__(self, keys: PairKeys, edges: EdgeRows, numbers: np.ndarray) -> None:
        """On another graph, an edge without a label gets the one that it had in the training graph."""
        super().__init__(keys, edges, numbers)
        match = keys.match
        if match is None or match.labelled_pairs is None or match.pair_labels is None:
            return
        assert edges.labels is not None
        indices = index_in(self.hashes(ordered=keys.trained.directed_rows), match.labelled_pairs)
        remembered = (indices >= 0) & ~is_labelled(edges.labels)
        labels = edges.labels.copy()
        labels[remembered] = match.pair_labels[indices[remembered]]
        self.edges = replace(edges, labels=labels)

    @classmethod
    def keys_for(cls, graph: GraphInfo, trained: GraphInfo, match: Match | None = None) -> PairKeys:
        """An edge and its reverse are one pair, if either this graph or the model's is undirected."""
        return PairKeys(graph, trained, match, ordered=not (graph.symmetric or trained.symmetric))

    @cached_property
    def groups(self) -> np.ndarray:
        """The rows with the same ends and the same time may be copies of one edge."""
        pairs = self.pairs[1]
        if self.edges.times is None:
            return pairs
        moments = np.unique(self.edges.times, return_inverse=True)[1]
        return np.unique(pairs * len(pairs) + moments, return_inverse=True)[1]

    @cached_property
    def asked(self) -> np.ndarray:
        assert self.edges.labels is not None
        return is_labelled(self.edges.labels)

    def hashes(self, *, ordered: bool = False) -> np.ndarray:
        """A later edge between the same nodes is another example."""
        hashes = super().hashes(ordered=ordered)
        return hashes if self.edges.times is None else hashes * HASH_FACTOR + self.edges.times.view(np.int64)

    def split(self, roles: np.ndarray, held_out_from: float | None = None) -> EdgeSplit:
        """A row that is held out with its group, but that the user has marked otherwise, is no example."""
        split = super().split(roles)
        own = self.edges.roles
        return split if own is None else replace(split, asked=split.asked & (own == split.roles))
