"""Tables and matrices in memory, written to files so that they are read as a user's files are."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse

from dist_dignn.errors import InputError, first_line


def write_object(given: Any, file: Path) -> bytes:
    """Write ``given`` to a file that is named after its argument, and return a hash of that file."""
    is_matrix = file.name == "features"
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
