"""Awkward graphs, from their tables to a trained model."""

import json
import re
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.block import NodeBlock, offsets_of
from dist_dignn.graph.edges import merge_repeats
from dist_dignn.kernels import Csr, select_kernels
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.partition import ensure_partition
from tests.support.models import build_model
from tests.support.tables import customers
from tests.support.workers import run_job

EXACT = {"dtype": "float64", "epochs": 4, "encoder": "neighbors"}


def assert_workers_agree(graph, make_job, workers):
    one = run_job(Group(), make_job(graph.path, **EXACT)).runs[0].loss
    assert np.isfinite(one).all()
    np.testing.assert_allclose(
        workers(3).call(run_job, make_job(graph.path, 3, **EXACT))[0].runs[0].loss, one, atol=1e-9
    )


def test_a_graph_with_no_edges_trains(imported, make_job, workers, caplog):
    assert_workers_agree(imported("from,to\n", customers(60)[1]), make_job, workers)
    assert "has no edges, so every node stands alone" in caplog.text


def test_an_isolated_node_keeps_its_input_even_if_that_is_all_zeros(imported, make_job):
    graph = imported("from,to\n0,1\n1,2\n", "id,tag,label\n0,a,x\n1,b,y\n2,,x\n3,a,y\n4,,x\n")
    assert not graph.x[[2, 4]].any()
    job = make_job(graph.path, **EXACT)
    assert np.isfinite(run_job(Group(), job).runs[0].loss).all()
    batch = load_worker_data(job.partition, job.config, Group(), torch.device("cpu")).whole
    model = build_model(job.config, graph.info, batch.ids, 0).eval()
    x, z = model.blocks()[0].forward(None, batch), model.represent(batch)
    assert torch.equal(z[3:], x[3:]) and not torch.allclose(z[:3], x[:3])


def test_a_graph_with_no_features_learns_from_its_edges(imported):
    edges, nodes = customers()
    graph = imported(edges, nodes[["id", "label"]])
    assert dist_dignn.train(graph.path, epochs=30).val > 0.75
    assert np.isfinite(dist_dignn.train(graph.path, epochs=3, inductive=True).runs[0].loss).all()


def test_repeats_loops_and_both_directions_follow_one_rule_and_are_counted(imported, make_job, workers):
    rows = "from,to,w\na,b,1\na,b,2\nb,a,5\nc,c,4\nb,c,0\nc,d,1\n"
    plain, weighted, directed = imported(rows), imported(rows, weight="w"), imported(rows, weight="w", directed=True)
    assert plain.edges == dict.fromkeys(map(tuple, ["ab", "ba", "cc", "bc", "cb", "cd", "dc"]), 1)
    assert weighted.edges == {("a", "b"): 5, ("b", "a"): 5, ("c", "c"): 4, ("c", "d"): 1, ("d", "c"): 1}
    assert directed.edges == {("a", "b"): 3, ("b", "a"): 5, ("c", "c"): 4, ("c", "d"): 1}
    assert str(weighted.info.cleaning) == "1 duplicates merged, 1 of zero weight dropped, 1 listed in both directions"
    assert (weighted.info.edges, weighted.info.self_loops) == (3, 1)

    edges, nodes = customers(60)
    messy = imported(pd.concat([edges, edges[:40], edges[::3].rename(columns={"from": "to", "to": "from"})]), nodes)
    assert messy.info.fingerprint == imported(edges, nodes).info.fingerprint and messy.info.self_loops
    assert_workers_agree(messy, make_job, workers)


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf, 1e39])
def test_a_bad_weight_is_refused_by_its_edge(weight, imported):
    edges = {"from": ["a", "b"], "to": ["b", "c"], "w": [1.0, weight]}
    for table, where in ((pd.DataFrame(edges), "edges.csv, line 3"), (pa.table(edges), "edges.parquet, row 2")):
        with pytest.raises(InputError, match=f"{where}: .* cannot be the weight of the edge 'b' → 'c'"):
            imported(table, weight="w")


@pytest.mark.parametrize("shape", ["a hub", "small components"])
def test_a_hub_and_small_components_train_alike_and_stay_balanced(shape, imported, make_job, workers, cache):
    _, nodes = customers(600)
    ids = nodes["id"].to_numpy()
    ends = (np.repeat(ids[0], 599), ids[1:]) if shape == "a hub" else (ids[::2], ids[1::2])
    graph = imported(pd.DataFrame({"from": ends[0], "to": ends[1]}), nodes)
    assert_workers_agree(graph, make_job, workers)
    # A hub's own row, which is half of all entries, cannot be divided.
    most = 1.4 if shape == "a hub" else 1.1
    assert ensure_partition(graph.store, 2, cache, "streaming").info.balance("entries") < most
    pytest.importorskip("pymetis")
    assert ensure_partition(graph.store, 2, cache, "metis").info.balance("entries") < most


def sparse_file(path, dtype, shape):
    """Zeros that take neither memory nor disk."""
    return np.memmap(path, dtype, "w+", shape=shape)


def test_row_offsets_beyond_two_to_the_31_do_not_overflow(tmp_path):
    far = 2**31 + 5
    offsets, neighbors = (
        offsets_of(np.array([2**31 - 1, 6, 2], np.int32)),
        sparse_file(tmp_path / "n", np.int32, far + 2),
    )
    neighbors[far:] = 1, 2
    block = NodeBlock(offsets, neighbors, None, np.ones((3, 1), np.float32), np.zeros(3, np.int32), np.zeros((3, 1)))
    assert NodeBlock.from_arrow(block.to_arrow(), 1).take(np.array([2])).neighbors.tolist() == [1, 2]
    last_row = Csr(torch.from_numpy(offsets[2:]), torch.from_numpy(neighbors), 3)
    x = torch.tensor([[1.0], [10], [100]])
    assert select_kernels("numba", x.device).aggregate(last_row, None, x).tolist() == [[110]]


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_rows_times_width_beyond_two_to_the_31_do_not_overflow(backend, tmp_path):
    rows = 2**25 + 2
    x = sparse_file(tmp_path / "x", np.float32, (rows, 64))
    x[-1] = 3
    csr = Csr.from_counts(torch.tensor([1]), torch.tensor([rows - 1]), rows)
    assert select_kernels(backend, torch.device("cpu")).aggregate(csr, None, torch.from_numpy(x)).tolist() == [[3] * 64]
    last = np.array([2**31 - 2], np.int32)
    assert merge_repeats(np.array([2]), last, np.ones(1), (3, 2**31 - 1), False).indices.tolist() == last.tolist()


@pytest.mark.parametrize(
    "ids",
    [
        [-(2**63), -5, 2**53 + 1, 2**63 - 1],
        [str(2**64 + 1), "1", str(2**64 + 2), "2"],
        ["007", "7", "07", "+7"],
        ["7.0", "7", "8", "9"],
        ["узел", "節点", "e\u0301" + "x" * 5000, "é" + "x" * 5000],
        ["NA", "null", "nan", "True"],
    ],
)
def test_ids_are_kept_exactly_and_memory_follows_their_number(ids, imported):
    edges = {"from": ids[:3], "to": ids[1:]}
    for form in (pd.DataFrame, pa.table):
        tracemalloc.start()
        graph = imported(form(edges), form({"id": ids}), directed=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (graph.ids, set(graph.edges)) == (ids, set(pairwise(ids))) and peak < 2**27


def test_parquet_ids_keep_their_type(imported):
    huge = pa.array([2**64 - 1], pa.uint64())
    assert imported(pa.table({"a": huge, "b": pa.array([1], pa.uint64())})).ids == ["1", str(2**64 - 1)]
    assert imported(pa.table({"a": ["1"], "b": ["2"]})).ids == ["1", "2"]
    assert imported(pa.table({"a": [1.0], "b": [2.0]}), "id\n2\n1\n").ids == [2, 1]
    with pytest.raises(InputError, match=r"row 1: 1.5 in column 'a' is not an exact whole number"):
        imported(pa.table({"a": [1.5], "b": [2.0]}))


def test_an_edge_to_an_unknown_node_is_an_error_or_is_dropped_or_added(imported):
    edges, nodes = "from,to\na,b\n\nb,u-981\nu-981,a\n", "id,size\na,1\nb,3\n"
    with pytest.raises(
        InputError, match=re.escape("edges.csv, line 4: node 'u-981' is not in nodes.csv (2 such edges)")
    ):
        imported(edges, nodes)
    dropped, added = (imported(edges, nodes, unknown_nodes=choice, directed=True) for choice in ("drop", "add"))
    assert dropped.edges == {("a", "b"): 1} and "1 unknown nodes dropped, with 2 edges" in dropped.facts["ids"]
    assert added.ids == ["a", "b", "u-981"] and len(added.edges) == 3
    np.testing.assert_array_equal(added.numbers("size"), [1, 3, np.nan])


@pytest.mark.parametrize(
    ("nodes", "hint"), [("id\nA\nb\n", "It has 'A'; ids must match exactly"), ("id,key\n1,a\n2,b\n", "--id key would")]
)
def test_an_unknown_node_comes_with_a_hint(nodes, hint, imported):
    with pytest.raises(InputError, match=hint):
        imported("from,to\na,b\n", nodes)


def test_a_node_listed_twice_is_an_error_or_one_row_is_kept(imported):
    edges, nodes = "from,to\na,b\n", "id,label\na,x\nb,y\na,z\n"
    with pytest.raises(InputError, match=r"nodes.csv, line 4: node 'a' is listed already, at line 2"):
        imported(edges, nodes)
    first, last = (imported(edges, nodes, repeated_nodes=choice) for choice in ("first", "last"))
    assert (first.ids, first.labels, last.ids, last.labels) == (["a", "b"], ["x", "y"], ["b", "a"], ["y", "z"])


def test_it_trains_on_the_labels_and_splits_that_there_are_and_says_so(imported, capsys, caplog):
    edges, nodes = customers(60)
    nodes["part"] = "train"
    nodes.loc[:4, "label"], nodes.loc[5, ["label", "part"]] = None, ["paused", None]
    result = dist_dignn.train(imported(edges, nodes, split="part").path, epochs=3)
    said = capsys.readouterr().err
    assert (result.val, result.test) == (None, None)
    for notice in ("6 nodes have no label", "no validation nodes", "no test nodes"):
        assert notice in said
    assert "No node of the class 'paused' is in any split" in caplog.text


def test_one_class_or_none_is_refused(imported):
    edges, nodes = customers(60)
    with pytest.raises(InputError, match="only the class left"):
        dist_dignn.train(imported(edges, nodes.assign(label="left")).path)
    with pytest.raises(InputError, match="Import it again with --label"):
        dist_dignn.train(imported(edges).path)


@pytest.mark.parametrize("failure", ["a bad row", "an interruption"])
def test_a_failed_import_leaves_the_old_store_whole(failure, imported, cli, tmp_path, monkeypatch):
    old = imported(*customers(60))
    before = {path: path.read_bytes() for path in Path(old.path).iterdir()}
    (tmp_path / "e.csv").write_text("1,2\n2,3\n" + "4\n" * (failure == "a bad row"))

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    assert "--overwrite" in cli("import", "--edges", tmp_path / "e.csv", "--out", old.path)[2]
    with monkeypatch.context() as patch:
        patch.setattr("pyarrow.parquet.write_table", interrupt)
        assert cli("import", "--edges", tmp_path / "e.csv", "--out", old.path, "--overwrite")[0] == (
            1 if failure == "a bad row" else 130
        )
    assert {path: path.read_bytes() for path in Path(old.path).iterdir()} == before
    (tmp_path / "e.csv").write_text("1,2\n")
    assert cli("import", "--edges", tmp_path / "e.csv", "--out", old.path, "--overwrite")[0] == 0
    assert (
        json.loads(Path(old.path, "graph.json").read_text())["nodes"] == 2 and len(list(Path(old.path).iterdir())) == 5
    )


@pytest.mark.parametrize("part", ["ids", "columns"])
def test_damaged_ids_and_columns_are_named(part, imported):
    graph = imported(*customers())
    (path,) = Path(graph.path).glob(f"*.{part}.*")
    content = path.read_bytes()
    path.write_bytes(content[:700] + b"\x7f" * 8 + content[708:])
    with pytest.raises(InputError, match=f"is damaged .*{part}"):
        getattr(graph.store, part)()
