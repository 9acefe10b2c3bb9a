"""Sorting more edges than memory holds."""

from pathlib import Path

import numpy as np


class EdgeSpool:
    """Edges on disk as keys ``row · nodes + column``, in one file for each span of rows."""

    def __init__(self, folder: Path, nodes: int, buckets: int) -> None:
        folder.mkdir()
        self.nodes = nodes
        self.span = -(-nodes // buckets)
        self._files = [folder / str(bucket) for bucket in range(-(-nodes // self.span))]
        for file in self._files:
            file.touch()

    def __len__(self) -> int:
        return len(self._files)

    def rows(self, bucket: int) -> range:
        return range(bucket * self.span, min((bucket + 1) * self.span, self.nodes))

    def add(self, rows: np.ndarray, columns: np.ndarray) -> None:
        keys = np.sort(rows.astype(np.int64) * self.nodes + columns)
        ends = np.searchsorted(keys, np.arange(1, len(self)) * self.span * self.nodes)
        for path, part in zip(self._files, np.split(keys, ends), strict=True):
            if len(part):
                with path.open("ab") as file:
                    part.tofile(file)

    def distinct(self, bucket: int) -> np.ndarray:
        """A bucket's keys in order, each once."""
        keys = np.fromfile(self._files[bucket], np.int64)
        keys.sort()
        return keys[np.diff(keys, prepend=-1) != 0]

    def edges(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(keys, self.nodes)
