import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from dist_dignn.errors import InputError
from dist_dignn.graph import generate as generator
from dist_dignn.graph import store as store_module
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.sources import open_graph
from dist_dignn.graph.store import write_store
from dist_dignn.partition import build, ensure_partition, locality, shuffle, streaming
from tests.support.graphs import make_read_only, small_data, whole

WITH_METIS = pytest.mark.skipif(not find_spec("pymetis"), reason="pymetis is not installed")
METHODS = pytest.mark.parametrize("method", [pytest.param("metis", marks=WITH_METIS), "streaming"])


@METHODS
@pytest.mark.parametrize("parts", [1, 3, 40, 120])
@pytest.mark.parametrize("directed", [False, True])
def test_shards_put_together_are_the_graph(method, parts, directed, cache, capfd):
    store = open_graph(small_data(directed=directed, weighted=True), cache)
    partition, graph = ensure_partition(store, parts, cache, method), whole(store)
    shards = [partition.load(part) for part in range(parts)]
    assert sorted(np.concatenate([shard.ids for shard in shards])) == list(range(120))
    for shard, info in zip(shards, partition.info.shards, strict=True):
        halo = [shards[owner].ids[row] for owner, row in zip(shard.halo_owners, shard.halo_rows, strict=True)]
        expected = graph.take(shard.ids)
        np.testing.assert_array_equal(np.concatenate([shard.ids, halo])[shard.block.neighbors], expected.neighbors)
        for field in ("offsets", "weights", "features", "labels", "roles"):
            np.testing.assert_array_equal(getattr(shard.block, field), getattr(expected, field))
        assert sorted(halo) == sorted(set(expected.neighbors) - set(shard.ids))
        assert (info.halo, info.cut_entries) == (len(halo), np.isin(expected.neighbors, halo).sum())
    assert capfd.readouterr().out == ""


@METHODS
def test_communities_are_found(method, cache):
    store = write_store(generate(Recipe(nodes=8000, edges=80_000, communities=40)), cache / "g")
    info = ensure_partition(store, 4, cache, method).info
    assert (
        info.cut < (0.06 if method == "metis" else 0.3)
        and info.balance("nodes") < 1.15
        and info.balance("entries") < 1.15
    )


def test_without_pymetis_auto_streams_and_metis_is_refused(cache, monkeypatch):
    store = open_graph(small_data(), cache)
    monkeypatch.setitem(sys.modules, "pymetis", None)
    assert ensure_partition(store, 2, cache).info.method == "streaming"
    with pytest.raises(InputError, match=r"needs pymetis.*'streaming'"):
        ensure_partition(store, 2, cache, "metis")


@WITH_METIS
def test_past_a_size_the_streaming_partitioner_is_chosen(cache, monkeypatch):
    store = open_graph(small_data(), cache)
    for limit, method in ((0, "metis"), (-1, "streaming")):
        monkeypatch.setattr(build, "METIS_LIMIT", store.info.nodes + store.info.entries + limit)
        assert ensure_partition(store, 2, cache).info.method == method


@METHODS
@pytest.mark.parametrize("hub", [False, True])
def test_a_hub_and_many_small_components_stay_balanced(method, hub, cache):
    triangles = torch.arange(3000).reshape(-1, 3)
    edges = torch.stack([triangles.flatten(), triangles.roll(1, 1).flatten()])
    if hub:
        edges = torch.cat([edges, torch.stack([torch.zeros(3000).long(), torch.arange(3000)])], dim=1)
    store = open_graph(small_data(3000, edge_index=torch.cat([edges, edges.flip(0)], dim=1)), cache)
    info = ensure_partition(store, 2, cache, method).info
    assert info.balance("entries") < 1.2 and info.balance("nodes") < 1.3


def test_a_partition_is_made_once_and_mapped_into_memory(cache):
    store = open_graph(small_data(), cache)
    first = ensure_partition(store, 2, cache)
    assert ensure_partition(store, 2, cache, run=lambda *call: pytest.fail("partitioned again")) == first
    Path(first.location.uri, "shard-1.arrow").unlink()
    shard = first.load(0)
    assert not shard.block.neighbors.flags.owndata
    maps = Path("/proc/self/maps")
    assert not maps.exists() or f"{first.location}/shard-0.arrow" in maps.read_text()
    with pytest.raises(InputError, match=r"partition .* is damaged .*Delete that folder"):
        first.load(1)


def test_a_read_only_store_is_partitioned_into_the_cache(tmp_path, cache):
    store = write_store(generate(Recipe(nodes=100, edges=300)), cache.parent / "graph")
    before = make_read_only(tmp_path / "graph")
    assert ensure_partition(store, 2, cache).location.parent == cache / "partitions"
    assert sorted((tmp_path / "graph").rglob("*")) == before


def test_more_workers_than_nodes_are_refused(cache):
    with pytest.raises(InputError, match="121 workers cannot share a graph of 120 nodes"):
        ensure_partition(open_graph(small_data(), cache), 121, cache)


@pytest.fixture
def in_blocks(cache, monkeypatch):
    monkeypatch.setattr(generator, "BLOCK_ELEMENTS", 2000)
    monkeypatch.setattr(shuffle, "RUN_BLOCKS", 2)
    return write_store(generate(Recipe(nodes=500, edges=5000)), cache / "g")


def test_more_parts_read_the_store_no_more_often(in_blocks, cache, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_PASSES", 2)
    monkeypatch.setattr(store_module, "checksum", counting := Mock(wraps=store_module.checksum))

    def blocks_read(parts):
        counting.reset_mock()
        ensure_partition(in_blocks, parts, cache, "streaming")
        return sum(call.args[0].schema.names[-1] == "roles" for call in counting.call_args_list)

    assert blocks_read(2) == blocks_read(32) == 4 * len(in_blocks.info.checksums)


@pytest.mark.parametrize("step", ["_split_blocks", "_write_shard"])
def test_an_interrupted_partition_goes_on(step, in_blocks, cache, monkeypatch):
    expected = ensure_partition(in_blocks, 5, cache)
    expected.location.remove()
    original, done = getattr(shuffle.Shuffle, step), []

    def interrupted(self, item):
        done.append(item)
        if len(done) == 3:
            raise KeyboardInterrupt
        return original(self, item)

    monkeypatch.setattr(shuffle.Shuffle, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        ensure_partition(in_blocks, 5, cache)
    assert ensure_partition(in_blocks, 5, cache) == expected and len(done) == len(set(done)) + 1
    assert not (expected.location / shuffle.WORK).exists()


@WITH_METIS
def test_with_clusters_the_streaming_partitioner_cuts_about_as_metis_does(cache, monkeypatch):
    monkeypatch.setattr(locality, "MIN_NODES", 0)
    monkeypatch.setattr(locality, "CLUSTER", 300)
    store = write_store(generate(Recipe(nodes=8000, edges=80_000, communities=40)), cache / "g")
    info = ensure_partition(store, 4, cache, "streaming").info
    assert info.cut < 0.06 and info.balance("nodes") < 1.1
