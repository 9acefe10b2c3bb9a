"""One entry for both directions of an edge, so that what is symmetric is computed once."""

import numpy as np

from dist_dignn.jit import cached_njit


@cached_njit(nogil=True)
def upper_triangle(offsets: np.ndarray, columns: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and columns of the entries (i, j) with j ≥ i, which include those in the halo.

    ``places`` receives each entry's position among them, or that of its reverse, which must exist.
    """
    rows = len(offsets) - 1
    kept = np.zeros(rows + 1, np.int64)
    arrivals = np.zeros(rows + 1, np.int64)
    for i in range(rows):
        kept[i + 1] = kept[i]
        for j in columns[offsets[i] : offsets[i + 1]]:
            kept[i + 1] += j >= i
    upper = np.empty(kept[rows], columns.dtype)
    place_of = np.empty(rows, places.dtype)
    for i in range(rows):
        # The rows before this one have left the positions of their entries in the first of this row's places.
        for place in places[offsets[i] : offsets[i] + arrivals[i]]:
            place_of[np.searchsorted(kept[: i + 1], place, "right") - 1] = place
        place = kept[i]
        for e in range(offsets[i], offsets[i + 1]):
            j = columns[e]
            if j < i:
                places[e] = place_of[j]
                continue
            upper[place] = j
            places[e] = place
            if i < j < rows:
                places[offsets[j] + arrivals[j]] = place
                arrivals[j] += 1
            place += 1
    return kept, upper
