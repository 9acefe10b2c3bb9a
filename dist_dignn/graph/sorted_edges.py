"""The rules of ``graph.edges``, applied to an edge list that is larger than memory, in one process or on many.

Each edge becomes two keys of ``row, column, backward``: one in the row of its target, and one in that of its source.
The keys of a range of rows meet in one bucket, where sorting puts an edge beside its repeats and its reverse.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dist_dignn.executor import Executor
from dist_dignn.graph.block import offsets_of
from dist_dignn.graph.edges import summed_weights
from dist_dignn.graph.info import Cleaning
from dist_dignn.long_steps import Finished, with_progress
from dist_dignn.storage import Location

BUCKET_KEYS = 2**22
SAMPLED = 2**8
"""The buckets' bounds are quantiles of a sample, which has about so many keys for each."""
ROW = 32
"""The lowest bit of a key's row."""


class Edges(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    """Both int32. An edge with the node −1 is dropped."""
    weights: np.ndarray | None = None

    def known(self) -> np.ndarray:
        return (self.sources >= 0) & (self.targets >= 0)

    def kept(self) -> np.ndarray:
        return self.known() if self.weights is None else self.known() & (self.weights > 0)

    def take(self, rows: np.ndarray | slice) -> "Edges":
        return Edges(self.sources[rows], self.targets[rows], None if self.weights is None else self.weights[rows])


def _survey(read: Callable[[Any], Edges], piece: Any) -> tuple[np.ndarray, list[int]]:
    """A sample of the keys' rows; and how many edges there are in all, between known nodes, and with a weight too."""
    edges = read(piece)
    kept = edges.kept()
    step = _sample_step()
    drawn = np.random.default_rng(len(kept)).integers(max(len(kept), 1), size=-(-len(kept) // step))
    sample = edges.take(drawn[kept[drawn]])
    return np.concatenate([sample.sources, sample.targets]), [len(kept), int(edges.known().sum()), int(kept.sum())]


def _sample_step() -> int:
    return max(1, BUCKET_KEYS // SAMPLED)


def _keys(rows: np.ndarray, columns: np.ndarray, backward: int) -> np.ndarray:
    keys = rows.astype(np.int64)
    keys <<= ROW - 1
    keys |= columns
    keys <<= 1
    keys |= backward
    return keys


def _changes(ascending: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    starts = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=starts[1:])
    return starts


@dataclass(frozen=True, eq=False)
class _Buckets:
    """Bucket k has the rows from ``bounds[k]`` to ``bounds[k + 1]``. A weight travels as the bits of a float64."""

    folder: Location
    bounds: np.ndarray
    weighted: bool
    directed: bool

    def file(self, bucket: int) -> Location:
        return self.folder / f"rows-{self.bounds[bucket]}-{self.bounds[bucket + 1]}.arrow"

    def scatter(self, read: Callable[[Any], Edges], wanted: list[int], piece: Any) -> Iterator[tuple[int, np.ndarray]]:
        edges = read(piece)
        kept = edges.kept()
        sources, targets, weights = edges if kept.all() else edges.take(kept)
        keys = np.concatenate([_keys(targets, sources, 0), _keys(sources, targets, 1)])
        if weights is None:
            keys.sort()
            records = keys
        else:
            order = keys.argsort()
            keys = keys[order]
            records = np.column_stack([keys, np.tile(weights, 2)[order].astype(np.float64).view(np.int64)])
        ends = np.searchsorted(keys, self.bounds << ROW)
        for bucket in wanted:
            if ends[bucket] < ends[bucket + 1]:
                yield bucket, records[ends[bucket] : ends[bucket + 1]].reshape(-1)

    def _distinct(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The keys in order, each once, and their weights."""
        if not self.weighted:
            records.sort()
            return records[_changes(records)], None
        order = records[::2].argsort()
        keys = records[::2][order]
        starts = np.flatnonzero(_changes(keys))
        return keys[starts], summed_weights(np.add.reduceat(records[1::2][order].view(np.float64), starts))

    def gather(self, bucket: int, records: np.ndarray) -> None:
        keys, weights = self._distinct(records)
        forward = (keys & 1) == 0
        keys >>= 1
        first_of_entry = _changes(keys)
        symmetric = not self.directed or 2 * first_of_entry.sum() == len(keys)
        if weights is not None:
            symmetric = symmetric and (not self.directed or np.array_equal(weights[::2], weights[1::2]))
            greater = partial(np.maximum.reduceat, indices=np.flatnonzero(first_of_entry))
            weights = weights[forward] if self.directed else greater(weights)
        keys = keys[forward if self.directed else first_of_entry]
        rows = np.arange(self.bounds[bucket], self.bounds[bucket + 1] + 1)
        degrees = np.diff(np.searchsorted(keys, rows << ROW - 1)).astype(np.int32)
        neighbors = keys.astype(np.int32)
        neighbors &= 2**31 - 1
        Finished.of(
            {"degrees": degrees, "neighbors": neighbors, "weights": weights},
            distinct=int(forward.sum()),
            loops=int((np.repeat(rows[:-1].astype(np.int32), degrees) == neighbors).sum()),
            symmetric=bool(symmetric),
            weighted=weights is not None and bool((weights != 1).any()),
        ).write(self.file(bucket))

    def summary(self, bucket: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The degrees and the notes."""
        if not self.file(bucket).is_file():
            self.gather(bucket, np.empty(0, np.int64))
        finished = Finished.read(self.file(bucket))
        return finished["degrees"], finished.notes


class SortedEdges:
    """The adjacency's rows, in files in ``folder``. Those that an earlier call has finished there are kept.

    Args:
        read: From one of the ``pieces`` to its edges, which are at most a few million.

    Attributes:
        dropped: The number of edges that have the node −1.
    """

    def __init__(
        self,
        read: Callable[[Any], Edges],
        pieces: Sequence[Any],
        nodes: int,
        folder: Location,
        executor: Executor,
        *,
        weighted: bool,
        directed: bool,
    ) -> None:
        surveys = list(with_progress("Counting the edges", executor.map(partial(_survey, read), pieces), len(pieces)))
        rows, known, kept = np.sum([[0, 0, 0], *(counts for _, counts in surveys)], 0).tolist()
        sample = np.sort(np.concatenate([np.empty(0, np.int64), *(some for some, _ in surveys)]))
        step = BUCKET_KEYS // _sample_step()
        self._buckets = _Buckets(folder, np.unique([0, *sample[step::step], nodes]), weighted, directed)
        count = len(self._buckets.bounds) - 1
        finished = set(folder.children())
        if wanted := [bucket for bucket in range(count) if self._buckets.file(bucket) not in finished]:
            scatter = partial(self._buckets.scatter, read, wanted)
            executor.shuffle("Sorting the edges", scatter, pieces, self._buckets.gather, count)
        self.degrees = np.empty(nodes, np.int32)
        notes = []
        for bucket, (degrees, own) in enumerate(executor.map(self._buckets.summary, range(count))):
            self.degrees[slice(*self._buckets.bounds[bucket : bucket + 2])] = degrees
            notes.append(own)
        distinct, loops = (sum(own[name] for own in notes) for name in ("distinct", "loops"))
        self.symmetric = all(own["symmetric"] for own in notes)
        self._weighted = any(own["weighted"] for own in notes)
        self.dropped = rows - known
        self.cleaning = Cleaning(
            duplicate_edges=kept - distinct,
            zero_weight_edges=known - kept,
            mirrored_edges=0 if directed else distinct - (int(self.degrees.sum()) + loops) // 2,
        )

    def blocks(self, ends: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each block between two of ``ends``: its nodes, and their offsets, neighbors and weights."""
        files = (Finished.read(self._buckets.file(bucket)) for bucket in itertools.count())
        names = ["neighbors", "weights"] if self._weighted else ["neighbors"]
        waiting = [np.empty(0, np.int32), np.empty(0, np.float32)][: len(names)]
        for span in map(slice, ends[:-1], ends[1:]):
            offsets = offsets_of(self.degrees[span])
            while len(waiting[0]) < offsets[-1]:
                file = next(files)
                waiting = [np.concatenate([rest, file[name]]) for rest, name in zip(waiting, names, strict=True)]
            neighbors, *weights = (values[: offsets[-1]] for values in waiting)
            waiting = [values[offsets[-1] :] for values in waiting]
            yield span, offsets, neighbors, weights[0] if weights else None
