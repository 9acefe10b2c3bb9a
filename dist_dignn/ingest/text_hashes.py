"""The 64-bit FNV-1a hash of each text in a column."""

import numpy as np
import pyarrow as pa

from dist_dignn.jit import cached_njit

BASIS = np.uint64(0xCBF29CE484222325)
PRIME = np.uint64(0x100000001B3)


def text_hashes(texts: pa.LargeStringArray) -> np.ndarray:
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(memoryview(offsets).toreadonly(), np.int64, len(texts) + 1, 8 * texts.offset)
    return _hashes(ends, np.frombuffer(memoryview(content).toreadonly(), np.uint8))


@cached_njit(nogil=True)
def _hashes(ends: np.ndarray, content: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(ends) - 1, np.uint64)
    for row in range(len(hashes)):
        value = BASIS
        for place in range(ends[row], ends[row + 1]):
            value = (value ^ np.uint64(content[place])) * PRIME
        hashes[row] = value
    return hashes
