"""An edge table in many parts, which are read apart from each other and are kept once they are finished."""

import pickle
import shutil
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dist_dignn import spill
from dist_dignn.errors import InputError, NoSpaceError
from dist_dignn.executor import Executor
from dist_dignn.graph import edges, sorted_edges
from dist_dignn.ingest import edge_pieces, node_index, work_folder
from dist_dignn.ingest.column import TEXT
from dist_dignn.ingest.importer import import_graph
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read import parquet_table
from dist_dignn.storage import Location
from tests.support.large_tables import write_tables
from tests.support.tables import Imported


class Elsewhere(Executor):
    """As on a cluster, every task has a copy of the function from before the first has run."""

    def map(self, function, items):
        sent = cloudpickle.dumps(function)
        return (pickle.loads(sent)(item) for item in items)


@pytest.fixture
def in_small_parts(monkeypatch):
    def turn_on():
        monkeypatch.setattr(parquet_table, "PART_ROWS", 300)
        monkeypatch.setattr(edge_pieces, "PIECE_ROWS", 100)
        monkeypatch.setattr(sorted_edges, "BUCKET_KEYS", 500)
        monkeypatch.setattr(node_index, "FEW", 10)
        monkeypatch.setattr(spill, "SMALL", 100)

    return turn_on


def run(out, executor=None, **options):
    options = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
    return Imported(*import_graph(ImportOptions.checked(options), Location.of(out), overwrite=False, executor=executor))


def text_folder(folder, *parts):
    folder.mkdir()
    for number, rows in enumerate(parts):
        (folder / f"part-{number}.csv").write_text("source;target;weight\n" + rows)
    return folder


@pytest.mark.parametrize("kind", [pa.int64(), TEXT])
def test_the_index_numbers_ids_in_the_order_in_which_they_come(kind, monkeypatch):
    monkeypatch.setattr(node_index, "FEW", 50)
    monkeypatch.setattr(node_index, "AT_ONCE", 30)
    numbers = np.random.default_rng(0).integers(-500, 500, 3000) * 2**40
    index = node_index.NodeIndex()
    found = [index.number(pa.array(numbers[:200])), index.number(pa.array(numbers[200:]).cast(kind))]
    codes, ids = pd.factorize(numbers)
    assert np.concatenate(found).tolist() == codes.tolist() and index.ids == pa.array(ids).cast(kind)
    assert index.find(pa.array([1, ids[77]])).tolist() == [-1, 77]


@pytest.mark.parametrize("text_ids", [False, True])
@pytest.mark.parametrize("options", [{"nodes": True}, {"directed": True}, {"bipartite": True}])
def test_any_parts_give_one_store(text_ids, options, in_small_parts, tmp_path):
    write_tables(tmp_path, 400, 3000, labelled=0.5, text_ids=text_ids, hub=0.1, rows_a_file=250)
    options = options | {"edges": tmp_path / "edges"} | ({"nodes": tmp_path / "nodes"} if "nodes" in options else {})
    whole = run(tmp_path / "whole", **options)
    pairs = set(pd.read_parquet(tmp_path / "edges").itertuples(index=False, name=None))
    assert set(whole.edges) == (pairs if "directed" in options else pairs | {pair[::-1] for pair in pairs})
    in_small_parts()
    for name, executor in (("here", Executor()), ("elsewhere", Elsewhere())):
        parts = run(tmp_path / name, executor, **options)
        assert (parts.info.fingerprint, parts.info.cleaning) == (whole.info.fingerprint, whole.info.cleaning)
        assert parts.facts == whole.facts and not list((tmp_path / name).glob(".*"))


@pytest.mark.parametrize("executor", [Executor(), Elsewhere()])
def test_the_decimal_mark_of_one_part_holds_for_all_later_ones(executor, tmp_path):
    parts = "1;2;3\n", "2;3;0,5\n", "3;4;1.234\n"
    graph = run(tmp_path / "a", executor, edges=text_folder(tmp_path / "e", *parts), weight="weight", directed=True)
    assert graph.edges == {(1, 2): 3, (2, 3): 0.5, (3, 4): 1234}
    with pytest.raises(InputError, match=r"part-2.csv, line 2: '0.25' .* with the decimal mark ','"):
        run(tmp_path / "b", executor, edges=text_folder(tmp_path / "f", *parts[:2], "3;4;0.25\n"), weight="weight")
    assert not (tmp_path / "b").exists()


def test_a_bad_row_is_named_in_any_row_group(in_small_parts, tmp_path):
    in_small_parts()
    table = pd.DataFrame({"source": range(1000), "target": pd.array([*range(776), None, *range(223)], "Int64")})
    table.to_parquet(tmp_path / "e.parquet", row_group_size=100)
    with pytest.raises(InputError, match=r"e.parquet, row 777: the empty cell in column 'target'"):
        run(tmp_path / "G", Elsewhere(), edges=tmp_path / "e.parquet")


@pytest.mark.parametrize(("owner", "name"), [(edge_pieces._Part, "pieces"), (sorted_edges._Buckets, "gather")])
def test_an_interrupted_import_goes_on_unless_a_file_has_changed(owner, name, in_small_parts, tmp_path, monkeypatch):
    in_small_parts()
    monkeypatch.setattr(edges, "BLOCK_ELEMENTS", 700)
    monkeypatch.setattr(work_folder, "WORTH_KEEPING_S", 0)
    write_tables(tmp_path, 400, 3000, rows_a_file=300)
    step, calls, stop_at = getattr(owner, name), [], None

    def counted(*arguments):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append(None)
        return step(*arguments)

    def calls_of(out, stop=None):
        nonlocal stop_at
        stop_at = stop
        calls.clear()
        return run(tmp_path / out, edges=tmp_path / "edges").info.fingerprint, len(calls)

    monkeypatch.setattr(owner, name, counted)
    fingerprint, every = calls_of("plain")
    for out in ("resumed", "changed"):
        with pytest.raises(KeyboardInterrupt):
            calls_of(out, stop=4)
    assert calls_of("resumed") == (fingerprint, every - 4)
    shutil.copy(tmp_path / "edges/part-00009.parquet", tmp_path / "edges/part-00000.parquet")
    assert calls_of("changed")[0] == calls_of("fresh")[0] != fingerprint
    assert not list(tmp_path.glob("*/.import-*"))


def test_a_disk_that_is_too_small_is_named_before_the_sort(tmp_path, monkeypatch):
    write_tables(tmp_path, 400, 3000)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=40_000))
    with pytest.raises(NoSpaceError, match=r"Sorting the edges needs about 0.048 MB .* TMPDIR"):
        run(tmp_path / "G", edges=tmp_path / "edges")


def test_each_long_step_refuses_a_machine_with_too_little_memory_before_it_starts(tmp_path, monkeypatch, cli):
    write_tables(tmp_path, 400, 3000)
    importing = "import", "--edges", tmp_path / "edges", "--nodes", tmp_path / "nodes", "--out"
    assert cli(*importing, tmp_path / "G")[0] == 0
    monkeypatch.setattr("dist_dignn.long_steps.memory_room", lambda processes: 4000)
    for step, command in (
        ("The import", (*importing, tmp_path / "H")),
        ("Partitioning", ("partition", tmp_path / "G", "--parts", 2)),
        ("Training", ("train", tmp_path / "G", "--model", "dignn", "--out", tmp_path / "R")),
        ("Training", ("train", tmp_path / "G", "--task", "link", "--set=embeddings=false", "--out", tmp_path / "L")),
    ):
        status, _, said = cli(*command)
        assert status == 1 and f"{step} needs at least" in said
    assert not (tmp_path / "H").exists()
