"""Tables and matrices in memory, written to files so that they are read as a user's files are."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse

from dist_dignn.errors import InputError, first_line
from dist_dignn.storage import Location


class ObjectFiles:
    """Files in ``folder`` for the tables of one call. ``contents`` tells them from those of any other."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: dict[int, str] = {}
        self.contents: list[object] = []

    def path_of(self, given: Any, name: str, *, is_matrix: bool = False) -> str:
        """A path as it is. Anything else is written once, under the ``name`` that messages then call it by."""
        if isinstance(given, str | os.PathLike):
            self.contents.append((name, Location.of(given).versions()))
            return os.fspath(given)
        if id(given) not in self._written:
            file = self._folder / str(len(self._written)) / (re.sub(r"\W", "_", name)[:100] or "table")
            file.parent.mkdir()
            self.contents.append((name, _write(given, file, is_matrix)))
            self._written[id(given)] = str(file)
        return self._written[id(given)]


def _write(given: Any, file: Path, is_matrix: bool) -> bytes:
    """Returns a hash of the file."""
    try:
        with file.open("wb") as sink:
            if is_matrix and scipy.sparse.issparse(given):
                scipy.sparse.save_npz(sink, given.tocsr(), compressed=False)
            elif is_matrix and hasattr(given, "shape") and not hasattr(given, "columns"):
                np.save(sink, np.asarray(given), allow_pickle=False)
            else:
                pyarrow.parquet.write_table(pa.table(given), sink)
    except (pa.ArrowException, TypeError, ValueError, OverflowError, RuntimeError) as error:
        cause = "; ".join(error.args) if all(isinstance(part, str) for part in error.args) else first_line(error)
        forms = "a DataFrame, an Arrow table, a dict of columns" + ", a matrix" * is_matrix
        raise InputError(
            f"The {file.name} cannot be read ({cause}). Give {forms} or a path, with one type in each column."
        ) from error
    with file.open("rb") as written:
        return hashlib.file_digest(written, "sha256").digest()
