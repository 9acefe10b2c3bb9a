"""Where the parts of a long step run. This is the executor of one process; ``runtime/ray`` has that of a cluster."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from dist_dignn.long_steps import with_progress
from dist_dignn.storage import Location

T = TypeVar("T")
R = TypeVar("R")
Scatter = Callable[[T], Iterable[tuple[int, np.ndarray]]]
"""From an item to flat arrays of int64, each with the number of the bucket that it goes to."""
Gather = Callable[[int, np.ndarray], None]
"""It gets a bucket's number, and all of its arrays joined in any order. It may change that array."""


class Executor:
    on_cluster = False

    def check_shared(self, place: Location, what: str) -> None:
        """Refuse a place that not every node sees. One process sees its own files."""

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results, in the order of the items."""
        return map(function, items)

    def shuffle(self, step: str, scatter: Scatter[T], items: Sequence[T], gather: Gather, buckets: int) -> None:
        """Call ``gather`` on each of the ``buckets`` that ``scatter`` has sent anything to."""
        with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
            for item in with_progress(f"{step}, first half", items, len(items)):
                for bucket, values in scatter(item):
                    with Path(scratch, str(bucket)).open("ab") as file:
                        file.write(values.data)
            filled = sorted(int(file.name) for file in Path(scratch).iterdir())
            for bucket in with_progress(f"{step}, second half", filled, len(filled)):
                gather(bucket, np.fromfile(Path(scratch, str(bucket)), np.int64))
                Path(scratch, str(bucket)).unlink()
