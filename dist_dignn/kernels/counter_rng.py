"""Counter-based random numbers: a function of (seed, step, site, node, channel) and of nothing else.

No state is consumed, so a node draws the same numbers on whichever worker owns it. The arithmetic is on 32-bit
words held in int64, which reads the same for a tensor on any device and for a scalar in a compiled kernel.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import xxhash
from torch import Tensor

Ids = TypeVar("Ids", Tensor, np.ndarray)
WORD = 0xFFFFFFFF


def bits(key: Any, counter: Any) -> Any:
    """The 32 random bits at position ``counter`` of the stream ``key``."""
    # A Weyl step, then the finalizer of MurmurHash3.
    h = (key + counter * 0x9E3779B9) & WORD
    h = ((h ^ (h >> 16)) * 0x85EBCA6B) & WORD
    h = ((h ^ (h >> 13)) * 0xC2B2AE35) & WORD
    return h ^ (h >> 16)


def stream(*labels: int | str) -> int:
    """The 64-bit name of a stream, such as that of (seed, step, site)."""
    return xxhash.xxh3_64_intdigest(repr(labels).encode())


def row_keys(name: int, ids: Ids) -> Ids:
    """One key for each global node id, which is an int64."""
    return bits(name >> 32, bits(name & WORD, ids))


@dataclass(frozen=True, eq=False)
class RowKeys:
    """The arguments of ``row_keys``. A GPU's kernel hashes them itself, since the tensor would take 26 operations.

    Attributes:
        name: The stream's name.
        ids: (rows,), the global id of each row.
    """

    name: int
    ids: Tensor

    @cached_property
    def values(self) -> Tensor:
        """(rows,), the key of each row."""
        return row_keys(self.name, self.ids)


class Mask(NamedTuple):
    """A dropout mask, which is drawn where it is applied."""

    keys: RowKeys
    rate: float


def threshold(rate: float) -> int:
    """``bits`` falls under this number with probability ``rate``."""
    return min(round(rate * 2**32), WORD)


def uniform(keys: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """(len(keys), channels) numbers in [0, 1), the same in float32 and float64."""
    return (bits(keys[:, None], torch.arange(channels, device=keys.device)) >> 8).to(dtype) / 2**24
