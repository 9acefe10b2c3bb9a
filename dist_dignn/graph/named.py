"""Data sets by name. PyG downloads and parses them; only its raw files are used, so a root may be read-only."""

import logging
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit
from urllib.request import urlretrieve

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.files import read_facebook, read_heterophily, reading
from dist_dignn.graph.graph_sets import PPI_PARTS, read_ppi, read_tu
from dist_dignn.graph.pickles import load_pickle
from dist_dignn.graph.pyg import graph_from_data
from dist_dignn.graph.store import Graph
from dist_dignn.storage import Location, home

log = logging.getLogger(__name__)
DOWNLOAD_TIMEOUT_S = 60


@dataclass(frozen=True)
class DataSet:
    pyg_class: str
    pyg_name: str
    folder: str
    """Where PyG keeps the raw files, below its root."""
    files: tuple[str, ...]
    read: Callable[["DataSet", Path], Graph]
    options: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.pyg_name.lower().replace("-", "_")

    def paths(self, root: Path) -> list[Path]:
        return [root / self.folder / file for file in self.files]

    def pyg(self, root: Path) -> Any:
        """Return PyG's object for this data set, with its automatic downloading, processing and saving turned off."""
        import torch_geometric.datasets

        def nothing(*arguments: object) -> None:
            pass

        def keep(dataset: Any, graphs: list[Any], path: str) -> None:
            dataset.graph = graphs[0]

        kind = getattr(torch_geometric.datasets, self.pyg_class)
        if self.pyg_class in ("TUDataset", "PPI"):  # These load their processed files as they are made.
            bare = kind.__new__(kind)
            vars(bare).update(
                root=str(root / "PPI" if self.pyg_class == "PPI" else root), name=self.pyg_name, cleaned=False
            )
            return bare
        methods = {"_download": nothing, "_process": nothing, "load": nothing, "save": keep}
        passive = type(self.pyg_class, (kind,), methods)
        return passive(str(root), self.pyg_name, **self.options)


def _read_with_pyg(dataset: DataSet, root: Path) -> Graph:
    for path in dataset.paths(root):
        if path.name.startswith("ind.") and path.suffix != ".index":
            # PyG unpickles these freely. It gets them only once they have loaded under the allow-list.
            with reading(path, "one of Planetoid's files"), path.open("rb") as file:
                load_pickle(file)
    with reading(root / dataset.folder, f"the raw files of PyG's {dataset.pyg_class}"):
        parser = dataset.pyg(root)
        parser.process()
        # In the authors' experiments a page aggregates over the pages that it links to.
        return graph_from_data(parser.graph, dataset.name, reverse=True)


def _read_facebook(dataset: DataSet, root: Path) -> Graph:
    # PyG's own parser makes the features dense, which takes 1.6 GB for Penn94.
    matrix, *splits = dataset.paths(root)
    return read_facebook(matrix, dataset.name, *splits)


def _read_heterophily(dataset: DataSet, root: Path) -> Graph:
    return read_heterophily(dataset.paths(root)[0], dataset.name)


def _geom_gcn_splits(name: str) -> tuple[str, ...]:
    return tuple(f"{name.lower()}_split_0.6_0.2_{split}.npz" for split in range(10))


def _planetoid(name: str) -> DataSet:
    parts = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
    files = (*(f"ind.{name.lower()}.{part}" for part in parts), *_geom_gcn_splits(name))
    return DataSet("Planetoid", name, f"{name}/geom-gcn/raw", files, _read_with_pyg, {"split": "geom-gcn"})


def _pages(pyg_class: str, name: str, folder: str) -> DataSet:
    files = ("out1_node_feature_label.txt", "out1_graph_edges.txt", *_geom_gcn_splits(name))
    return DataSet(pyg_class, name, f"{name}/{folder}", files, _read_with_pyg)


def _facebook(name: str, *splits: str) -> DataSet:
    return DataSet("LINKXDataset", name, f"{name}/raw", ("data.mat", *splits), _read_facebook)


def _heterophily(name: str) -> DataSet:
    return DataSet("HeterophilousGraphDataset", name, f"{name}/raw", (f"{name}.npz",), _read_heterophily)


def _tu(name: str, *more: str) -> DataSet:
    files = tuple(f"{name}_{part}.txt" for part in ("A", "graph_indicator", "graph_labels", *more))
    return DataSet("TUDataset", name, f"{name}/raw", files, lambda data, root: read_tu(data.name, *data.paths(root)))


def _ppi() -> DataSet:
    files = (
        f"{part}_{kind}" for part in PPI_PARTS for kind in ("graph.json", "feats.npy", "labels.npy", "graph_id.npy")
    )
    return DataSet("PPI", "PPI", "PPI/raw", tuple(files), lambda data, root: read_ppi(data.name, root / data.folder))


ALIASES = {"ptc": "ptc_mr", "imdb_b": "imdb_binary", "imdb_m": "imdb_multi"}
DATA_SETS = {
    dataset.name: dataset
    for dataset in (
        *map(_planetoid, ("Cora", "CiteSeer", "PubMed")),
        *(_pages("WikipediaNetwork", name, "geom_gcn/raw") for name in ("chameleon", "squirrel")),
        *(_pages("WebKB", name, "raw") for name in ("cornell", "texas", "wisconsin")),
        *map(_facebook, ("amherst41", "cornell5", "johnshopkins55", "reed98")),
        _facebook("penn94", "fb100-Penn94-splits.npy"),
        *map(_heterophily, ("amazon_ratings", "minesweeper", "questions", "roman_empire", "tolokers")),
        *(_tu(name, "node_labels") for name in ("MUTAG", "PTC_MR", "COX2", "PROTEINS", "NCI1")),
        *map(_tu, ("IMDB-BINARY", "IMDB-MULTI")),
        _ppi(),
    )
}


def find_root(dataset: DataSet, data_root: str | None) -> Path:
    """A PyG root that holds ``dataset``, which is downloaded if none does."""
    given = data_root or os.environ.get("DIST_DIGNN_DATA")
    if given and "://" in given:
        raise InputError(f"The data root must be a folder on this machine, but it is {given}.")
    roots: list[Path] = []
    for folder in (given, None) if given else (None,):  # A user with no home can still use the root that was given.
        roots.append(Path(Location.of(folder or home() / "data").uri))
        if all(map(os.path.isfile, dataset.paths(roots[-1]))):
            return roots[-1]
    target = next((root for root in roots if not os.path.exists(root) or Location.of(root).is_writable()), roots[-1])
    missing = next(path for path in dataset.paths(roots[0]) if not os.path.isfile(path))
    log.info("%s is missing; downloading %s to %s", missing, dataset.name, target)
    _download(dataset, target, missing)
    return target


def _fetch(url: str, folder: str, filename: str | None = None) -> str:
    """Download a file. This replaces PyG's ``download_url``, which accepts a truncated response as the whole file."""
    os.makedirs(folder, exist_ok=True)
    return urlretrieve(url, os.path.join(folder, filename or os.path.basename(urlsplit(url).path)))[0]


def _download(dataset: DataSet, root: Path, missing: Path) -> None:
    """Download into a scratch folder. The root gets the files only once they are whole and can be read."""
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_S)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            (Path(scratch) / dataset.folder).mkdir(parents=True)
            downloader = dataset.pyg(Path(scratch))
            with patch.object(sys.modules[downloader.download.__module__], "download_url", _fetch, create=True):
                downloader.download()
            dataset.read(dataset, Path(scratch))
        except Exception as error:
            raise InputError(
                f"{missing} is missing, and {dataset.name} could not be downloaded: {first_line(error)}. "
                "Try again, or point --data-root (or DIST_DIGNN_DATA) at a PyG root that holds it."
            ) from error
        finally:
            socket.setdefaulttimeout(timeout)
        for source, target in zip(dataset.paths(Path(scratch)), dataset.paths(root), strict=True):
            if not os.path.exists(target):
                with source.open("rb") as downloaded, Location.of(target).create() as file:
                    shutil.copyfileobj(downloaded, file)
