"""The rules for an edge list, and applying them to one that is larger than memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import BLOCK_ELEMENTS, offsets_of
from dist_dignn.graph.info import Cleaning

EDGE = np.dtype([("source", np.int32), ("target", np.int32), ("weight", np.float32)])
WEIGHT_RULE = "Weights must be finite in float32 and not negative; zero means no edge."


def edge_array(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    edges = np.empty(len(sources), EDGE)
    edges["source"] = sources
    edges["target"] = targets
    edges["weight"] = 1 if weights is None else weights
    return edges


def invalid_weights(weights: np.ndarray) -> np.ndarray:
    return ~((weights >= 0) & (weights <= np.finfo(np.float32).max))


def merge_repeats(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int], weighted: bool
) -> scipy.sparse.csr_array:
    """Repeats of an unweighted edge count once, and those of a weighted one add up. Self-loops stay."""
    # In float64, so that the order of the repeats does not show.
    values = weights.astype(np.float64 if weighted else np.float32)
    with np.errstate(over="ignore"):
        matrix = scipy.sparse.csr_array((values, (rows, columns)), shape=shape).astype(np.float32, copy=False)
    if np.isinf(matrix.data).any():
        raise InputError("The weights of a repeated edge add up to more than float32 holds. Scale the weights down.")
    if not weighted:
        matrix.data[:] = 1
    return matrix


def symmetrize(forward: scipy.sparse.csr_array, backward: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """In an undirected graph, an edge listed in both directions is one edge, with the greater of the two weights."""
    matrix = forward.maximum(backward).tocsr()
    matrix.sort_indices()
    return matrix


def cuts(sizes: np.ndarray) -> np.ndarray:
    """Return the boundaries that divide the nodes into blocks, from 0 to the number of nodes."""
    inner = np.flatnonzero(np.diff(np.cumsum(sizes) // BLOCK_ELEMENTS)) + 1
    return np.concatenate([[0], inner, [len(sizes)]])


class SortedEdges:
    """The adjacency's rows on disk. ``edges()`` gives arrays of ``EDGE``, whose ends ``numbers`` turns into nodes."""

    def __init__(
        self,
        edges: Callable[[], Iterable[np.ndarray]],
        numbers: np.ndarray,
        scratch: Path,
        *,
        weighted: bool,
        directed: bool,
    ) -> None:
        self._scratch = scratch
        self._nodes = int(numbers.max()) + 1
        self._kept = 0
        self._zeros = 0
        self.dropped = 0
        """The number of edges that were dropped because an end has the number −1."""
        load = np.ones(len(numbers), np.int64)
        for piece in edges():
            load += sum(np.bincount(piece[end], minlength=len(numbers)) for end in ("source", "target"))
        self._cuts = cuts(np.bincount(numbers + 1, load, self._nodes + 1)[1:])
        self._buckets = np.repeat(np.arange(len(self._cuts) - 1), np.diff(self._cuts))
        self._buckets = self._buckets.astype(np.min_scalar_type(len(self._cuts)))
        for piece in edges():
            self._spool(piece, numbers)
        self._merge(weighted, directed)

    def _file(self, kind: str, bucket: int) -> Path:
        return self._scratch / f"{kind}-{bucket}"

    def _spool(self, edges: np.ndarray, numbers: np.ndarray) -> None:
        """Each edge goes to the bucket of its target, and to that of its source."""
        edges = edges.copy()
        edges["source"] = numbers[edges["source"]]
        edges["target"] = numbers[edges["target"]]
        known = (edges["source"] >= 0) & (edges["target"] >= 0)
        kept = known & (edges["weight"] > 0)
        self.dropped += int((~known).sum())
        self._zeros += int((known & ~kept).sum())
        self._kept += int(kept.sum())
        # NumPy moves plain rows much faster than records.
        rows = edges.view(np.int32).reshape(-1, 3)
        rows = rows if kept.all() else rows[kept]
        for index, end in enumerate(("source", "target")):
            buckets = self._buckets[rows[:, index]]
            ends = np.cumsum(np.bincount(buckets))
            for bucket, part in enumerate(np.split(rows.take(np.argsort(buckets, kind="stable"), 0), ends[:-1])):
                with self._file(end, bucket).open("ab") as file:
                    file.write(part.data)

    def _rows(self, end: str, other: str, bucket: int, weighted: bool) -> scipy.sparse.csr_array:
        file = self._file(end, bucket)
        first, last = self._cuts[bucket : bucket + 2]
        edges = np.fromfile(file, EDGE) if file.exists() else np.empty(0, EDGE)
        file.unlink(missing_ok=True)
        return merge_repeats(
            edges[end] - int(first), edges[other], edges["weight"], (last - first, self._nodes), weighted
        )

    def _merge(self, weighted: bool, directed: bool) -> None:
        self.symmetric = True
        self._weighted = False
        distinct = 0
        entries = 0
        loops = 0
        degrees = []
        for bucket, first in enumerate(self._cuts[:-1]):
            forward = self._rows("target", "source", bucket, weighted)
            backward = self._rows("source", "target", bucket, weighted)
            matrix = forward if directed else symmetrize(forward, backward)
            self.symmetric &= not directed or (forward != backward).nnz == 0
            self._weighted |= bool((matrix.data != 1).any())
            distinct = distinct + forward.nnz
            entries = entries + matrix.nnz
            loops += int(np.count_nonzero(forward.diagonal(first)))
            degrees.append(np.diff(matrix.indptr))
            with self._file("rows", 0).open("ab") as neighbors, self._file("weights", 0).open("ab") as weights:
                neighbors.write(matrix.indices.astype(np.int32, copy=False).data)
                weights.write(matrix.data.data if weighted else b"")
        self.degrees = np.concatenate(degrees).astype(np.int64)
        self.cleaning = Cleaning(
            duplicate_edges=self._kept - distinct,
            zero_weight_edges=self._zeros,
            mirrored_edges=0 if directed else distinct - (entries + loops) // 2,
        )

    def blocks(self, ends: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each block between two of ``ends``: its nodes, and their offsets, neighbors and weights."""
        with self._file("rows", 0).open("rb") as neighbors, self._file("weights", 0).open("rb") as weights:
            for span in map(slice, ends[:-1], ends[1:]):
                offsets = offsets_of(self.degrees[span])
                values = np.fromfile(weights, np.float32, offsets[-1]) if self._weighted else None
                yield span, offsets, np.fromfile(neighbors, np.int32, offsets[-1]), values
