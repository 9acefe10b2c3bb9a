"""Graphs in one file: Facebook100's ``.mat`` and the heterophily benchmark's ``.npz``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.arrays import graph_from_arrays
from dist_dignn.graph.pickles import load_object_array
from dist_dignn.graph.splits import splits_from_masks
from dist_dignn.graph.store import Graph

GENDER = 1
"""The column of Facebook100's ``local_info`` that is the label; 0 there means unknown."""


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Name ``path`` in whatever goes wrong. Parsers raise nearly any exception for a file that is not theirs."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {first_line(error)}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"Cannot read {path}: {cause}. It should be {expected}; fetch or export it again.") from error


def read_facebook(path: Path, name: str, splits: Path | None = None) -> Graph:
    """The label is gender, and the other columns of ``local_info`` become one-hot features, as in LINKX."""
    from scipy.io import loadmat

    with reading(path, "a Facebook100 file (MATLAB 5, with the variables A and local_info)"):
        content = loadmat(path, variable_names=("A", "local_info"))
        adjacency = scipy.sparse.coo_array(content["A"])
        table = content["local_info"]
        if table.ndim != 2 or table.shape[1] <= GENDER or adjacency.shape != (len(table), len(table)):
            raise InputError(
                f"A has shape {adjacency.shape} and local_info {table.shape}, but they should be (nodes, nodes) and "
                "(nodes, columns), with the label in the second column."
            )
        features = scipy.sparse.hstack([one_hot(column) for column in np.delete(table, GENDER, axis=1).T], "csr")
    assigned = None if splits is None else _linkx_splits(splits, len(table))
    with reading(path, "a Facebook100 file"):
        return graph_from_arrays(
            name,
            sources=adjacency.row,
            targets=adjacency.col,
            weights=adjacency.data,
            undirected=True,
            features=features,
            labels=table[:, GENDER].astype(np.float64) - 1,
            splits=assigned,
        )


def one_hot(column: np.ndarray) -> scipy.sparse.csr_array:
    codes = np.unique(column, return_inverse=True)[1]
    return scipy.sparse.csr_array((np.ones(len(codes), np.float32), codes, np.arange(len(codes) + 1)))


def _linkx_splits(path: Path, nodes: int) -> np.ndarray:
    with reading(path, "LINKX's split file, an array of {train, valid, test} node lists"):
        splits = load_object_array(path)
        masks = np.zeros((3, nodes, len(splits)), bool)
        for number, split in enumerate(splits):
            for mask, part in zip(masks, ("train", "valid", "test"), strict=True):
                mask[np.asarray(split[part], np.uint64), number] = True
        return splits_from_masks(nodes, *masks)


def read_heterophily(path: Path, name: str) -> Graph:
    """The layout of Platonov et al. (2023), which lists each undirected edge once."""
    expected = "a heterophily-benchmark file (NumPy .npz, with node_features, node_labels, edges and *_masks)"
    with reading(path, expected), np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
        labels = arrays["node_labels"]
        edges = arrays["edges"]
        if edges.size and edges.shape[1:] != (2,):
            raise InputError(f"edges must have shape (edges, 2), but it has {edges.shape}.")
        train, val, test = (
            arrays[key].T if key in arrays else None for key in ("train_masks", "val_masks", "test_masks")
        )
        if train is None and (val is not None or test is not None):
            raise KeyError("train_masks")
        sources, targets = edges.reshape(-1, 2).T
        return graph_from_arrays(
            name,
            sources=sources,
            targets=targets,
            undirected=True,
            features=arrays["node_features"],
            labels=labels,
            splits=None if train is None else splits_from_masks(len(labels), train, val, test),
        )


READERS = {".mat": read_facebook, ".npz": read_heterophily}
