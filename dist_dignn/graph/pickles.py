"""Planetoid's files and Penn94's splits are pickles, which can run code. These read them against an allow-list."""

import pickle
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np

ALLOWED = {
    *(
        (f"numpy.{core}.{module}", name)
        for core in ("core", "_core")
        for module, name in (("multiarray", "_reconstruct"), ("multiarray", "scalar"), ("numeric", "_frombuffer"))
    ),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("scipy.sparse.csr", "csr_matrix"),
    ("scipy.sparse._csr", "csr_matrix"),
    ("collections", "defaultdict"),
    ("__builtin__", "list"),
    ("builtins", "list"),
    ("_codecs", "encode"),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def load_pickle(file: IO[bytes]) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Old pickles use NumPy's and SciPy's old names.
        return _DataUnpickler(file, encoding="latin1").load()


def load_object_array(path: Path) -> Any:
    """``np.load(path, allow_pickle=True)``, for a file that holds Python objects."""
    with path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
        return load_pickle(file)
