"""Arrays that move to a temporary file once they are large, and are mapped from there. They are read-only."""

import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SMALL = 2**18
"""So many bytes stay in memory."""


class Spill:
    """A NumPy array that grows by rows. It keeps no file open, since a table may need thousands of these."""

    def __init__(self, like: np.ndarray) -> None:
        self._like = like[:0].copy()
        self._rows = 0
        self._waiting = bytearray()
        self._file: Path | None = None

    def append(self, piece: np.ndarray) -> None:
        content = np.ascontiguousarray(piece, self._like.dtype).reshape(-1).view(np.uint8).data
        self._rows += len(piece)
        if len(self._waiting) + len(content) <= SMALL:
            self._waiting += content
        else:
            self._write(content)

    def _write(self, content: memoryview | bytes) -> None:
        if self._file is None:
            with tempfile.NamedTemporaryFile(prefix="dist-dignn-", delete=False) as new:
                self._file = Path(new.name)
            self._remove = weakref.finalize(self, self._file.unlink, missing_ok=True)
        with self._file.open("ab") as file:
            file.write(self._waiting)
            file.write(content)
        self._waiting.clear()

    def array(self) -> np.ndarray:
        """All that was appended. Nothing may be appended after it."""
        content = self._waiting
        if self._file:
            self._write(b"")
            with pa.memory_map(str(self._file)) as mapped:
                content = mapped.read_buffer()
            self._remove()
        array = np.frombuffer(content, self._like.dtype).reshape(self._rows, *self._like.shape[1:])
        array.flags.writeable = False
        return array


def spilled(array: np.ndarray) -> np.ndarray:
    spill = Spill(array)
    spill.append(array)
    return spill.array()


def sorted_on_disk(pieces: Iterable[np.ndarray]) -> np.ndarray:
    """The values of all pieces, which are int64, in ascending order."""
    with tempfile.TemporaryFile() as file:
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, np.int64).data)
        file.flush()
        values = np.memmap(file, np.int64, "r+") if file.tell() else np.empty(0, np.int64)
    values.sort()
    return values


class ColumnSpill:
    """An Arrow array that grows. Numbers, text and lists of those go to disk, and other types stay in memory."""

    def __init__(self, kind: pa.DataType) -> None:
        self._rows = 0
        self._valid: Spill | None = None
        self._others: list[pa.Array] = []
        self._bytes = Spill(np.empty(0, np.uint8))
        self._offsets: Spill | None = None
        self._end = 0
        self._kind = pa.large_list(kind.value_field) if pa.types.is_list(kind) else kind
        if pa.types.is_large_string(kind) or pa.types.is_large_list(self._kind):
            self._offsets = Spill(np.empty(0, np.int64))
            self._offsets.append(np.zeros(1))
        nested = pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(self._kind)
        self._items = ColumnSpill(kind.value_type) if nested else None
        self._fixed = pa.types.is_primitive(kind) and not (pa.types.is_boolean(kind) or pa.types.is_null(kind))

    def append(self, values: pa.Array) -> None:
        if not (self._items or self._offsets or self._fixed):
            self._others.append(values)
        elif len(values):
            self._append_validity(values)
            self._append_content(values)
            self._rows += len(values)

    def _append_validity(self, values: pa.Array) -> None:
        if values.null_count and not self._valid:
            self._valid = Spill(np.empty(0, bool))
            self._valid.append(np.ones(self._rows, bool))
        if self._valid:
            self._valid.append(values.is_valid().to_numpy(zero_copy_only=False))

    def _append_content(self, values: pa.Array) -> None:
        if self._items and self._offsets:
            self._append_lengths(pc.list_value_length(values).fill_null(0).to_numpy())
            self._items.append(values.flatten())
        elif self._items:
            size = self._kind.list_size
            self._items.append(values.values.slice(values.offset * size, len(values) * size))
        elif self._offsets:
            ends = np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)
            self._append_lengths(np.diff(ends))
            self._bytes.append(np.frombuffer(values.buffers()[2], np.uint8)[ends[0] : ends[-1]])
        else:
            size = self._kind.byte_width
            self._bytes.append(np.frombuffer(values.buffers()[1], np.uint8, len(values) * size, values.offset * size))

    def _append_lengths(self, lengths: np.ndarray) -> None:
        assert self._offsets is not None
        self._offsets.append(self._end + np.cumsum(lengths, dtype=np.int64))
        self._end += int(lengths.sum())

    def array(self) -> pa.Array:
        if self._others or not self._rows:
            return pa.concat_arrays(self._others or [pa.array([], self._kind)])
        buffers = [self._valid and pa.py_buffer(np.packbits(self._valid.array(), bitorder="little"))]
        buffers += [pa.py_buffer(self._offsets.array())] if self._offsets else []
        if not self._items:
            return pa.Array.from_buffers(self._kind, self._rows, [*buffers, pa.py_buffer(self._bytes.array())])
        items = self._items.array()
        kind = pa.large_list(items.type) if self._offsets else pa.list_(items.type, self._kind.list_size)
        return pa.Array.from_buffers(kind, self._rows, buffers, children=[items])


def concatenated(kind: pa.DataType, pieces: Iterable[pa.Array]) -> pa.Array:
    spill = ColumnSpill(kind)
    for piece in pieces:
        spill.append(piece)
    return spill.array()
