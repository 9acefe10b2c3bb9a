"""A hash table of the node ids. Arrow's own would be built anew for every batch of edges, and could not be shared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.graph.store import MAX_NODES
from dist_dignn.ingest.column import TEXT, as_mask
from dist_dignn.spill import concatenated

FEW = 2**15
"""So many ids are left to Arrow."""
AT_ONCE = 2**17
GROWTH = 8
"""Adding any ids copies all, so a large index takes this share of its size at a time."""
UNKNOWN = -1
MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
"""Those of SplitMix64."""


class NodeIndex:
    """A mapping from ids to node indices, in which each new id gets the next index.

    The ids are int64 until one comes as text. They are mapped from disk, and the table takes 8 to 16 bytes for each.
    """

    def __init__(self) -> None:
        self.ids = pa.array([], pa.int64())
        self._slots = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self.ids)

    def accept(self, kind: pa.DataType) -> None:
        """Be ready to ``find`` ids of that type."""
        if kind == TEXT and self.ids.type != TEXT:
            self.ids = self.ids.cast(TEXT)
            self._slots = self._slots[:0]
            self._enter(0)

    def find(self, ids: pa.Array) -> np.ndarray:
        """The ids' indices as int32, or ``UNKNOWN``."""
        assert ids.type != TEXT or self.ids.type == TEXT
        ids = ids.cast(self.ids.type)
        if not len(self._slots):
            return pc.index_in(ids, self.ids).fill_null(UNKNOWN).to_numpy(zero_copy_only=False, writable=True)
        chunks = (self._probe(ids[first : first + AT_ONCE]) for first in range(0, len(ids), AT_ONCE))
        return np.concatenate([np.empty(0, np.int32), *chunks])

    def number(self, ids: pa.Array) -> np.ndarray:
        """``find``, after adding the ids that are new."""
        self.accept(ids.type)
        numbers = np.empty(len(ids), np.int32)
        first = 0
        while first < len(ids):
            some = ids[first : first + max(4 * AT_ONCE, len(self) // GROWTH)]
            found = self.find(some)
            if len(new := np.flatnonzero(found == UNKNOWN)):
                encoded = some.take(new).cast(self.ids.type).dictionary_encode()
                found[new] = encoded.indices.to_numpy() + len(self)
                self._add(encoded.dictionary)
            numbers[first : first + len(some)] = found
            first += len(some)
        return numbers

    def _add(self, new: pa.Array) -> None:
        before = len(self)
        if before + len(new) > MAX_NODES:
            raise InputError(f"The graph has more than the limit of {MAX_NODES:,} nodes.")
        self.ids = concatenated(new.type, [self.ids, new])
        self._enter(before)

    def _enter(self, start: int) -> None:
        """Give a slot to each id from ``start`` on. At most half of the slots are taken."""
        if len(self) <= FEW:
            return
        if 2 * len(self) > len(self._slots):
            self._slots = np.full(2 ** (2 * len(self) - 1).bit_length(), UNKNOWN, np.int32)
            start = 0
        for first in range(start, len(self), AT_ONCE):
            places = self._places(self.ids[first : first + AT_ONCE])
            numbers = np.arange(first, first + len(places), dtype=np.int32)
            while len(numbers):
                free = np.flatnonzero(self._slots[places] == UNKNOWN)
                self._slots[places[free]] = numbers[free]
                lost = np.flatnonzero(self._slots[places] != numbers)
                places = self._after(places[lost])
                numbers = numbers[lost]

    def _probe(self, ids: pa.Array) -> np.ndarray:
        places = self._places(ids)
        found = np.empty(len(ids), np.int32)
        rows = np.arange(len(ids))
        while len(rows):
            candidates = self._slots.take(places)
            found[rows] = candidates
            others = as_mask(pc.not_equal(self.ids.take(candidates.clip(0)), ids))
            again = np.flatnonzero(others & (candidates != UNKNOWN))
            rows = rows[again]
            ids = ids.take(again)
            places = self._after(places[again])
        return found

    def _after(self, places: np.ndarray) -> np.ndarray:
        return (places + 1) & (len(self._slots) - 1)

    def _places(self, ids: pa.Array) -> np.ndarray:
        if ids.type == TEXT:
            from dist_dignn.ingest.text_hashes import text_hashes  # It loads Numba, which a small import does without.

            hashes = text_hashes(ids)
        else:
            hashes = ids.to_numpy().astype(np.uint64)
        for multiplier in MULTIPLIERS:
            hashes ^= hashes >> np.uint64(30)
            hashes *= multiplier
        hashes >>= np.uint64(65 - len(self._slots).bit_length())
        return hashes.view(np.int64)
