"""A download that is cut off is not kept, and the next command fetches it again."""

import http.server
import io
import threading

import numpy as np
import pytest
from torch_geometric.datasets import HeterophilousGraphDataset, Planetoid, WebKB

from dist_dignn.errors import InputError
from dist_dignn.graph.named import DATA_SETS, find_root

EDGES = b"source\ttarget\n0\t1\n1\t2\n2\t3\n3\t0\n"


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


FILES = {
    "out1_graph_edges.txt": EDGES,
    "out1_node_feature_label.txt": b"id\tfeatures\tlabel\n0\t0,1\t0\n1\t1,0\t1\n2\t1,1\t0\n3\t0,1\t1\n",
    "minesweeper.npz": npz(node_features=np.eye(4), node_labels=np.arange(4) % 2, edges=np.array([[0, 1], [2, 3]])),
}
SPLIT = npz(train_mask=np.arange(4) < 2, val_mask=np.arange(4) == 2, test_mask=np.arange(4) == 3)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        if self.server.announces_length:
            self.send_header("Content-Length", len(self.content))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content[:-8] if self.path.endswith(self.server.cut) else self.content)

    @property
    def content(self):
        return FILES.get(self.path.rpartition("/")[2], SPLIT)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for kind in (HeterophilousGraphDataset, Planetoid, WebKB):
            monkeypatch.setattr(kind, "url", url)
        monkeypatch.setattr(Planetoid, "geom_gcn_url", url)
        monkeypatch.setenv("DIST_DIGNN_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "file", "announces_length"),
    [
        ("texas", "out1_graph_edges.txt", True),  # What arrives is a valid list, of fewer edges.
        ("minesweeper", "minesweeper.npz", True),
        ("minesweeper", "minesweeper.npz", False),
    ],
)
def test_a_cut_off_download_is_fetched_again(name, file, announces_length, server, tmp_path):
    server.cut = file
    server.announces_length = announces_length
    with pytest.raises(InputError, match=r"could not be downloaded.*Try again"):
        find_root(DATA_SETS[name], str(tmp_path / "root"))
    assert not (tmp_path / "root").exists()
    server.cut = ()
    root = find_root(DATA_SETS[name], str(tmp_path / "root"))
    assert (root / name / "raw" / file).read_bytes() == FILES[file]


def test_a_cut_off_download_through_fsspec_is_noticed(server, tmp_path):
    server.cut = "test.index"
    server.announces_length = True
    with pytest.raises(InputError, match=r"could not be downloaded.*payload is not completed"):
        find_root(DATA_SETS["cora"], str(tmp_path / "root"))
    assert not (tmp_path / "root").exists()
