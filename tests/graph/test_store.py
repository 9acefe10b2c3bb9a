import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dist_dignn.errors import InputError
from dist_dignn.graph import edges
from dist_dignn.graph.pyg import graph_from_data
from dist_dignn.graph.store import GraphStore, publish_store
from dist_dignn.storage import Location
from tests.support import dense
from tests.support.graphs import adjacency, small_data, whole


@pytest.fixture
def store(tmp_path):
    return publish_store(graph_from_data(small_data()), Location.of(tmp_path / "graph"), overwrite=False)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_graph_of_many_blocks_comes_back_whole(sparse, tmp_path, monkeypatch):
    monkeypatch.setattr(edges, "BLOCK_ELEMENTS", 200)
    data = small_data(directed=True, weighted=True, sparse=sparse)
    publish_store(graph_from_data(data), Location.of(tmp_path), overwrite=False)
    store = GraphStore.open(Location.of(tmp_path))
    block = whole(store)
    assert len(store.info.checksums) > 3
    np.testing.assert_array_equal(adjacency(block).toarray(), dense.adjacency(120, data.edge_index, data.edge_weight))
    np.testing.assert_array_equal(block.features.toarray() if sparse else block.features, data.x)
    np.testing.assert_array_equal(block.labels, data.y)
    assert [(split.train, split.val, split.test) for split in store.info.splits] == [(54, 27, 27)] * 10


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:3000] + b"\xff" * 8 + b[3008:], lambda b: b""]
)
@pytest.mark.parametrize("file", ["graph.json", "nodes-*"])
def test_damage_is_named(damage, file, store):
    (path,) = Path(store.location.uri).glob(file)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"graph store .* is damaged .* Make it again"):
        whole(GraphStore.open(store.location))


def test_a_newer_format_is_named(store):
    manifest = Path(store.location.uri, "graph.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        GraphStore.open(store.location)


def test_an_interrupted_write_leaves_the_old_store_whole(store):
    graph, before = graph_from_data(small_data(50)), store.location.children()

    def interrupted():
        yield from graph.blocks
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        publish_store(replace(graph, blocks=interrupted()), store.location, overwrite=True)
    assert len(whole(GraphStore.open(store.location))) == 120
    assert store.location.children() == before


def test_a_store_is_replaced_only_on_request_and_other_files_never(store, tmp_path):
    with pytest.raises(InputError, match="--overwrite"):
        publish_store(graph_from_data(small_data(50)), store.location, overwrite=False)
    with pytest.raises(InputError, match="is not a graph store"):
        publish_store(graph_from_data(small_data(50)), Location.of(tmp_path), overwrite=True)
    assert publish_store(graph_from_data(small_data(50)), store.location, overwrite=True).info.nodes == 50
    assert len(store.location.children()) == 2
