"""What the steps on a large graph share: they show progress, check for room first, and keep their finished parts."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from dist_dignn.allocation import memory_room
from dist_dignn.errors import NoSpaceError
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
PROGRESS_S = 15
GIB = 2**30
T = TypeVar("T")
_SHOW: ContextVar[Callable[[str], None]] = ContextVar("show", default=log.info)


def with_progress(step: str, parts: Iterable[T], total: int) -> Iterator[T]:
    """A short step says nothing."""
    shown = time.monotonic()
    for done, part in enumerate(parts, 1):
        yield part
        if time.monotonic() - shown > PROGRESS_S:
            shown = time.monotonic()
            _SHOW.get()(f"{step}: {100 * done // total}%")


@contextmanager
def progress_to(show: Callable[[str], None]) -> Iterator[None]:
    """In place of the log, which nobody reads on a remote worker."""
    token = _SHOW.set(show)
    try:
        yield
    finally:
        _SHOW.reset(token)


def check_space(step: str, needs: Mapping[Location, int]) -> None:
    """``needs`` has the bytes that ``step`` writes into each folder. Those on one disk add up."""
    by_disk: dict[int, int] = {}
    for folder, needed in needs.items():
        if not folder.is_local:
            continue
        place = folder.nearest()
        disk = place.device()
        by_disk[disk] = by_disk.get(disk, 0) + needed
        if by_disk[disk] > (free := shutil.disk_usage(place.uri).free):
            raise NoSpaceError(
                f"{step} needs about {_shown(by_disk[disk])} on the disk of {place}, but {_shown(free)} are free. "
                "Make room there, or choose another disk: TMPDIR says where temporary files go."
            )


def check_memory(step: str, needed: float, remedy: str, processes: int = 1) -> None:
    """``needed`` is the least that ``step`` holds on this machine, in so many ``processes`` together."""
    if needed > (room := processes * memory_room(processes)):
        raise NoSpaceError(
            f"{step} needs at least {needed / GIB:,.1f} GiB of memory, but this machine has {room / GIB:,.1f}. {remedy}"
        )


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.2g} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"


@dataclass(frozen=True, eq=False)
class Finished:
    """What one part of a step has made: arrays of any lengths, and notes that JSON can hold."""

    arrays: dict[str, pa.Array]
    notes: dict[str, Any]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name].to_numpy()

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if name in self.arrays else None

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray | pa.Array | None], **notes: Any) -> Self:
        return cls({name: pa.array(values) for name, values in arrays.items() if values is not None}, notes)

    def write(self, file: Location) -> None:
        lists = {name: pa.LargeListArray.from_arrays([0, len(values)], values) for name, values in self.arrays.items()}
        batch = pa.record_batch(lists, metadata={"notes": json.dumps(self.notes)})
        with file.create() as sink, pa.ipc.new_file(sink, batch.schema) as writer:
            writer.write_batch(batch)

    @classmethod
    def read(cls, file: Location) -> Self:
        with file.accessing(), file.open(mapped=True) as source:
            batch = pa.ipc.open_file(source).get_batch(0)
        arrays = {name: batch[name].values for name in batch.schema.names}
        return cls(arrays, json.loads(batch.schema.metadata[b"notes"]))
