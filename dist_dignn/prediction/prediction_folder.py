"""Predictions as a folder of Parquet files, which the workers write side by side."""

import itertools
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.prediction.prediction_files import holds_predictions, write_predictions
from dist_dignn.storage import Location

PART_BYTES = 2**29
WHOLE = "_SUCCESS"
"""As Spark does, it is written last."""
STAGING = ".partial-"
PART = r"part-\d{5}-\d{5}\.parquet"


def check_folder(folder: Location, overwrite: bool) -> None:
    """Earlier predictions are replaced. Nothing else is, since that would delete a whole folder of the user's."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, but --out ends in a slash. Choose another name for the folder.")
    for child in _visible(folder):
        if not (re.fullmatch(PART, child.name) and (overwrite or holds_predictions(child))):
            raise InputError(f"{folder} holds {child.name}, which is no part of predictions. Choose a new folder.")
    folder.check_writable()


def _visible(folder: Location) -> list[Location]:
    return [child for child in folder.children() if child.name != WHOLE and not child.name.startswith(".")]


@contextmanager
def replacing(folder: Location) -> Iterator[Location]:
    """Yields a hidden folder for the new parts. They replace the earlier ones once the block has ended well."""
    staging = folder / f"{STAGING}{uuid.uuid4().hex[:8]}"
    try:
        yield staging
        for earlier in (folder / WHOLE, *_visible(folder)):
            earlier.remove()
        for part in _visible(staging):
            part.move_to(folder / part.name)
        (folder / WHOLE).write_bytes(b"")
    finally:
        with suppress(OSError):
            for child in folder.children():
                if child.name.startswith(STAGING):
                    child.remove()


def write_parts(folder: Location, writer: int, batches: Iterable[pa.RecordBatch]) -> None:
    written = 0

    def part_of(batch: pa.RecordBatch) -> int:
        nonlocal written
        written += batch.nbytes
        return (written - batch.nbytes) // PART_BYTES

    for number, some in itertools.groupby(batches, part_of):
        write_predictions(folder / f"part-{writer:05}-{number:05}.parquet", some)
