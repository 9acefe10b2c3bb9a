"""Reading the edge table without holding it: a worker takes its own rows, and the driver goes through it in parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.owners import Owners
from dist_dignn.graph.block import TEST, TRAIN, VAL, offsets_of
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.store import GraphStore
from dist_dignn.pairs.keys import PairKeys
from dist_dignn.pairs.rows import EdgeSplit, PairRows
from dist_dignn.pairs.splits import split_rule
from dist_dignn.spill import Spill

ROWS_A_PART = 2**22


def _pieces(store: GraphStore) -> Iterator[tuple[EdgeRows, np.ndarray]]:
    """With the numbers of their rows. Of several relations, only that of the task."""
    info = store.info
    first = 0
    for piece in store.edge_pieces():
        numbers = first + np.arange(len(piece))
        first += len(piece)
        if info.relation is not None and info.edge_table is not None:
            own = np.asarray(piece.relations == info.relation)
            start = sum(relation.features for relation in info.relations[: info.relation])
            features = piece.features[:, start : start + info.edge_table.features]
            piece = replace(piece, features=features, roles=piece.roles if info.edge_table.split else None)[own]
            numbers = numbers[own]
        yield replace(piece, times=piece.times if info.timed_edges else None, weights=None, relations=None), numbers


def own_rows(kind: type[PairRows], store: GraphStore, keys: PairKeys, owners: Owners) -> PairRows:
    """The rows of the pairs whose homes this worker owns."""
    edges = []
    numbers = []
    for piece, its_numbers in _pieces(store):
        own = owners.owns(keys.homes(piece.sources, piece.targets))
        edges.append(piece[own])
        numbers.append(its_numbers[own])
    return kind(keys, EdgeRows.join(edges), np.concatenate(numbers))


class Parts:
    """All rows without their features, sorted into temporary files by their homes."""

    def __init__(self, kind: type[PairRows], store: GraphStore) -> None:
        self._kind = kind
        self.keys = kind.keys_for(store.info, store.info)
        self._latest: tuple[int, PairRows] | None = None
        table = store.info.edge_table
        count = 1 + (table.rows if table else store.info.edges) // ROWS_A_PART
        spills: list[dict[str, Spill]] = []
        for piece, numbers in _pieces(store):
            columns = dict(replace(piece, features=piece.features[:, :0]).columns(), numbers=numbers)
            spills = spills or [{name: Spill(values) for name, values in columns.items()} for _ in range(count)]
            parts = self.keys.homes(piece.sources, piece.targets) % count
            order = np.argsort(parts.astype(np.uint16), kind="stable")
            bounds = offsets_of(np.bincount(parts, minlength=count))[1:-1]
            for name, values in columns.items():
                for part, some in zip(spills, np.split(values[order], bounds), strict=True):
                    part[name].append(some)
        self._parts = [{name: spill.array() for name, spill in part.items()} for part in spills]

    def __iter__(self) -> Iterator[PairRows]:
        for number, part in enumerate(self._parts):
            if self._latest is None or self._latest[0] != number:
                columns = dict(part)
                numbers = columns.pop("numbers")
                self._latest = number, self._kind(self.keys, EdgeRows(**columns), numbers)
            yield self._latest[1]


class SplitCounts(NamedTuple):
    """Of the rows that are examples, and of the groups that have one."""

    examples: int
    train: int
    val: int
    test: int
    groups: int
    training_groups: int


class FirstSplit:
    """Iterating gives each part of the table with its share of the first split."""

    def __init__(self, kind: type[PairRows], store: GraphStore) -> None:
        self.store = store
        self._parts = Parts(kind, store)
        self.keys = self._parts.keys
        self._rule = split_rule(Group(), self._parts, 0)

    def __iter__(self) -> Iterator[tuple[PairRows, EdgeSplit]]:
        return ((rows, self._rule(rows)) for rows in self._parts)

    def counts(self) -> SplitCounts:
        sums = np.zeros(len(SplitCounts._fields), np.int64)
        for _, split in self:
            sets = [np.flatnonzero(split.asked), *map(split.examples, (TRAIN, VAL, TEST))]
            sums += [*map(len, sets), *map(split.count_groups, sets[:2])]
        return SplitCounts(*sums.tolist())
