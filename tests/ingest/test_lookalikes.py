"""Files that would be misread as plain tables, and the parts of folders."""

import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import Spelling
from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.encode import plain
from dist_dignn.ingest.encode.values import ValueReader

EDGE = "source,target\n0,1\n"


def labelled(*labels):
    return pd.DataFrame({"id": range(24), "label": [labels[k % len(labels)] for k in range(24)]})


@pytest.mark.parametrize(
    "head", ["% bip unweighted\n% 4 3 2\n", "%%MatrixMarket matrix coordinate pattern general\n3 2 4\n"]
)
def test_a_file_that_declares_two_sides_keeps_their_ids_apart(head, imported):
    info = imported(head + "1 1\n1 2\n2 1\n3 2\n").info
    assert (info.nodes, info.edges, info.self_loops) == (5, 4, 0)


def test_an_import_that_isolates_most_nodes_or_merges_most_edges_says_so(imported, caplog):
    imported(EDGE + "1,2\n2,3\n" * 20, features=np.random.default_rng(0).normal(size=(80, 2)))
    assert "76 of the 80 nodes have no edge" in caplog.text and "38 rows of edges.csv repeat an edge" in caplog.text
    caplog.clear()
    imported(EDGE + "1,2\n2,1\n")
    assert not caplog.text


def test_a_matrix_market_file_is_a_matrix_of_features(imported):
    matrix = scipy.sparse.random_array((9, 5), density=0.3, rng=0)
    scipy.io.mmwrite(text := io.BytesIO(), matrix)
    np.testing.assert_allclose(imported(EDGE, features=gzip.compress(text.getvalue())).x, matrix.toarray(), rtol=1e-6)


def test_a_label_that_names_each_node_is_no_label(imported, caplog):
    nodes = labelled(*(f"Place {k}" for k in range(24)))
    assert not imported(EDGE, nodes).info.labelled and "taken for their names" in caplog.text
    assert imported(EDGE, nodes, label="label").info.labelled and "have one node" in caplog.text


def test_na_among_codes_is_no_class_unless_asked(imported, caplog):
    assert (
        imported(EDGE, labelled("OK", "NG", "NA")).labels[:3] == ["OK", "NG", None] and "--categorical" in caplog.text
    )
    assert imported(EDGE, labelled("EU", "AS", "NA"), categorical="label").labels[:3] == ["EU", "AS", "NA"]


def test_a_place_name_is_one_class_and_a_list_of_tags_several(imported):
    assert imported(EDGE, labelled("Paris, FR", "Paris, TX", "Austin, TX")).info.class_sizes == [8, 8, 8]
    assert imported(EDGE, labelled("jazz, pop", "pop, rock", "jazz, rock")).info.task == "multilabel"


def test_whole_numbers_in_a_list_are_ids_with_or_without_a_point(imported):
    a, b = (imported(EDGE, features=f'{{"0": [1{z}, 5{z}], "1": [2{z}, 5{z}]}}').x for z in ("", ".0"))
    assert a.tolist() == b.tolist() == [[1, 0, 1], [0, 1, 1]]


def test_several_label_columns_may_be_amounts_or_have_gaps(imported):
    nodes = pd.DataFrame({"id": [0, 1, 2], "a": [1, None, 0], "b": [0, 1, None], "c": [0.5, None, 7.25]})
    assert imported(EDGE, nodes, label=["a", "b"]).block.labels.tolist() == [[1, 0], [-1, 1], [0, -1]]
    np.testing.assert_array_equal(imported(EDGE, nodes, label=["a", "c"]).block.labels, nodes[["a", "c"]])


def test_a_class_in_no_split_is_unlabelled(imported):
    nodes = labelled("ok", "bad", "unknown").assign(split=["train", "train", None, "test", "test", None] * 4)
    assert imported(EDGE, nodes, split="split").labels[:3] == ["ok", "bad", None]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ('<?xml version="1.0"?>\n<graphml xmlns="x">\n<graph>\n', "GraphML.*read_graphml"),
        ('Creator "me"\ngraph\n[\n  node [ id 1 ]\n]\n', "GML.*read_gml"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "Pajek"),
        ('{"nodes": [], "links": []}', "JSON"),
        (b"PK\x03\x04" + bytes(30), "workbook.*as CSV"),
    ],
)
def test_another_format_is_named(text, form, imported):
    with pytest.raises(InputError, match=form):
        imported(text)


def test_a_column_is_not_counted_from_the_end(imported):
    with pytest.raises(InputError, match=r"no column '-1'.*the last is 3"):
        imported(EDGE, "0,5,1\n1,6,0\n", label="-1")


@pytest.mark.parametrize("header", ["source,target\n", ""])
def test_a_folder_of_csv_parts_is_one_table(header, imported, tmp_path):
    (folder := tmp_path / "spark").mkdir()
    parts = {"part-0.csv": header + "1,2\n2,3\n", "part-1.csv": header, "part-2.csv": header + "3,4\n", "_SUCCESS": ""}
    for name, text in (parts | {".part-0.csv.crc": "crc"}).items():
        (folder / name).write_text(text)
    assert set(imported(folder, directed=True).edges) == {(1, 2), (2, 3), (3, 4)}


def folder_with(part, tmp_path):
    (folder := tmp_path / "months").mkdir()
    (folder / "a.csv").write_text("source,target,weight\n1,2,0.5\n2,3,1.5\n3,4,2.5\n")
    (folder / "b.csv").write_text(part)
    return folder


@pytest.mark.parametrize("part", ["Source,TARGET,Weight\n4,5,7\n", "weight,Target,source\n7,5,4\n"])
def test_a_part_may_spell_and_order_the_columns_in_its_own_way(part, imported, tmp_path):
    graph = imported(folder_with(part, tmp_path), directed=True, weight="weight")
    assert graph.edges == {(1, 2): 0.5, (2, 3): 1.5, (3, 4): 2.5, (4, 5): 7}


@pytest.mark.parametrize(
    ("part", "columns"),
    [
        ("source,target\n4,5\n", "'source', 'target'"),
        ("source,target,weight,day\n4,5,7,1\n", "'source', 'target', 'weight', 'day'"),
        ("source,target,Target\n4,5,7\n", "'source', 'target', 'Target'"),
        ("source;target;weight\n4;5;7\n", "'source;target;weight'"),
    ],
)
def test_a_part_with_other_columns_is_refused_with_both_lists(part, columns, imported, tmp_path):
    with pytest.raises(InputError, match=f"b.csv in months has the columns {columns}, but a.csv has 'source', 't"):
        imported(folder_with(part, tmp_path))


def test_a_parquet_folder_may_hold_markers_but_no_removed_files(imported, tmp_path):
    (log := tmp_path / "t" / "_delta_log").mkdir(parents=True)
    pyarrow.parquet.write_table(pa.table({"source": [1], "target": [2]}), log.parent / "000000_0")
    (log.parent / "x_$folder$").touch(), (log / "0.json").write_text('{"add": {"path": "000000_0"}}')
    assert imported(log.parent).info.edges == 1
    (log / "1.json").write_text('{"remove": {"path": "000000_0"}}')
    with pytest.raises(InputError, match="Delta table, whose files may hold rows that were removed"):
        imported(log.parent)


def test_more_columns_than_an_index_holds_are_refused(imported):
    with pytest.raises(InputError, match="over the limit of 2,147,483,647"):
        imported(EDGE, features=scipy.sparse.csr_array(([1.0, 1.0], ([0, 1], [3, 2**31 + 5]))))


CELLS = [
    None,
    "NA",
    "0",
    "1",
    "7",
    "-2",
    "007",
    "0.5",
    "1.250",
    "1,250",
    "2,5",
    "1e3",
    "yes",
    "no",
    "red",
    "none",
    "-",
    "inf",
]


@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2), min_size=1, max_size=6),
    st.sampled_from([{}, {"separator": ";"}, {"decimal": ","}, {"decimal": "."}, {"missing": ["7"]}]),
)
def test_columns_that_are_read_many_at_a_time_are_read_as_they_are_alone(cells, spelling):
    def read(fewest):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(plain, "MIN_AT_ONCE", fewest)
            columns = [Column("c", pa.array(values, TEXT), str) for values in cells]
            reader, found = ValueReader(columns, Spelling(**spelling)), []
            for column in columns:
                try:
                    found.append(
                        repr(reader.numbers(column)) if reader.kind(column) == "number" else reader.kind(column)
                    )
                except InputError as error:
                    found.append(str(error))
            return found

    assert read(1) == read(99)
