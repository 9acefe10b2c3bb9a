import functools
import http.server
import os
import pickle
import shutil
import threading

import numpy as np
import pytest
import scipy.io
import torch_geometric.datasets
from torch_geometric.datasets import LINKXDataset

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.graph.named import DATA_SETS
from dist_dignn.graph.sources import open_graph
from tests.support.graphs import adjacency, make_read_only, whole, write_penn94


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def assert_equals_pyg(store, data, reverse):
    block = whole(store)
    source, target = data.edge_index.flip(0) if reverse else data.edge_index
    assert set(zip(*adjacency(block).nonzero(), strict=True)) == set(zip(target.tolist(), source.tolist(), strict=True))
    features = block.features.toarray() if store.info.sparse_features else block.features
    np.testing.assert_array_equal(features, data.x)
    np.testing.assert_array_equal(block.labels, data.y)
    for role, mask in ((TRAIN, "train_mask"), (VAL, "val_mask"), (TEST, "test_mask")):
        if mask in data:
            np.testing.assert_array_equal(block.roles == role, data[mask])


@pytest.mark.parametrize("name", ["cora", "citeseer", "chameleon", "texas", "reed98", "minesweeper"])
def test_real_data_sets_are_what_pyg_loads(name, data_root, cache, tmp_path):
    dataset = DATA_SETS[name]
    shutil.copytree(data_root / dataset.folder, tmp_path / dataset.folder, copy_function=shutil.copyfile)
    loader = getattr(torch_geometric.datasets, dataset.pyg_class)
    expected = loader(str(tmp_path), dataset.pyg_name, **dataset.options)[0]
    assert_equals_pyg(open_graph(name, cache, str(data_root)), expected, reverse=name in ("chameleon", "texas"))


def test_every_name_lists_the_files_that_pyg_wants(tmp_path):
    for dataset in DATA_SETS.values():
        assert set(dataset.pyg(tmp_path).raw_paths) <= set(map(str, dataset.paths(tmp_path)))
    assert not list(tmp_path.iterdir())


def test_penn94_is_read_from_a_read_only_root_and_then_cached(tmp_path, cache):
    write_penn94(tmp_path / "root", 300, 2000)
    shutil.copytree(tmp_path / "root", tmp_path / "copy")
    before = make_read_only(tmp_path / "root")
    store = open_graph("Penn94", cache, str(tmp_path / "root"))
    assert_equals_pyg(store, LINKXDataset(str(tmp_path / "copy"), "penn94")[0], reverse=False)
    assert sorted((tmp_path / "root").rglob("*")) == before
    assert open_graph("penn94", cache, str(tmp_path / "root")).info.file == store.info.file


@pytest.fixture
def penn94_server(tmp_path, monkeypatch):
    write_penn94(tmp_path / "served", 100, 300)
    raw = tmp_path / "served" / "penn94" / "raw"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=raw)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(LINKXDataset.datasets, "penn94", {"data.mat": f"{url}/data.mat"})
        monkeypatch.setitem(LINKXDataset.splits, "penn94", f"{url}/fb100-Penn94-splits.npy")
        monkeypatch.setenv("DIST_DIGNN_HOME", str(tmp_path / "home"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield raw
        server.shutdown()


@pytest.mark.parametrize("read_only", [False, True])
def test_what_is_missing_is_downloaded(read_only, penn94_server, tmp_path, cache):
    (tmp_path / "root").mkdir(0o555 if read_only else 0o755)
    assert open_graph("penn94", cache, str(tmp_path / "root")).info.edges == 300
    assert (tmp_path / ("home/data" if read_only else "root") / "penn94/raw/data.mat").is_file()


def test_a_failed_download_is_explained_and_leaves_nothing(penn94_server, tmp_path, cache):
    (penn94_server / "fb100-Penn94-splits.npy").unlink()
    with pytest.raises(InputError, match=r"could not be downloaded.*404.*--data-root"):
        open_graph("penn94", cache, str(tmp_path / "root"))
    assert not (tmp_path / "root").exists()


def test_a_split_file_cannot_run_code(tmp_path, cache):
    write_penn94(tmp_path, 100, 300)
    np.save(tmp_path / "penn94/raw/fb100-Penn94-splits.npy", np.array([RunsCode(tmp_path / "ran")]))
    with pytest.raises(InputError, match="mkdir, which is not plain data"):
        open_graph("penn94", cache, str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_a_planetoid_file_cannot_run_code(tmp_path, cache):
    for path in DATA_SETS["cora"].paths(tmp_path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(RunsCode(tmp_path / "ran")))
    with pytest.raises(InputError, match="mkdir, which is not plain data"):
        open_graph("cora", cache, str(tmp_path))
    assert not (tmp_path / "ran").exists()


def write_npz(path, **changes):
    masks = {f"{part}_masks": (np.arange(3) == k)[None] for k, part in enumerate(("train", "val", "test"))}
    arrays = {"node_features": np.eye(3), "node_labels": np.array([0, 1, 1]), "edges": np.array([[0, 1], [2, 1]])}
    np.savez(path, **{name: array for name, array in (arrays | masks | changes).items() if array is not None})
    return path


def test_a_heterophily_file_is_undirected_and_read_again_when_it_changes(tmp_path, cache):
    block = whole(open_graph(write_npz(tmp_path / "g.npz"), cache))
    assert adjacency(block).toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert block.roles.tolist() == [[TRAIN], [VAL], [TEST]]
    assert open_graph(write_npz(tmp_path / "g.npz", edges=np.array([[0, 1]])), cache).info.edges == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": None}, "it lacks 'edges'"),
        ({"edges": np.zeros((2, 3), int)}, r"shape \(edges, 2\)"),
        ({"edges": np.array([[0, 3]])}, r"g.npz: Edge 0 \(0 → 3\)"),
        ({"node_labels": np.array([{}, {}, {}])}, "Cannot read"),
    ],
)
def test_a_bad_heterophily_file_is_explained(changes, message, tmp_path, cache):
    with pytest.raises(InputError, match=message):
        open_graph(write_npz(tmp_path / "g.npz", **changes), cache)


def test_a_mat_file_without_the_table_is_explained(tmp_path, cache):
    scipy.io.savemat(tmp_path / "g.mat", {"A": np.eye(3)})
    with pytest.raises(InputError, match="it lacks 'local_info'"):
        open_graph(tmp_path / "g.mat", cache)


@pytest.mark.parametrize("name", ["g.mat", "g.npz"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>" * 20, b"PK\x03\x04 cut short"])
def test_a_file_of_another_kind_is_explained(name, content, tmp_path, cache):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"Cannot read .*{name}.* It should be"):
        open_graph(tmp_path / name, cache)


@pytest.mark.parametrize(
    ("graph", "message"),
    [("cornel5", "Did you mean 'cornell5'"), ("no/such.mat", "does not exist"), ("/", "not a graph store"), (5, "int")],
)
def test_what_is_no_graph_is_explained(graph, message, cache):
    with pytest.raises(InputError, match=message):
        open_graph(graph, cache)
