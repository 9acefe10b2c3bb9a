"""A file as people save it gives the graph of a clean one, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from dist_dignn.errors import InputError
from dist_dignn.ingest import limits
from dist_dignn.ingest.read import cells as cell_rules
from dist_dignn.ingest.read import lines

NODES = [
    ["id", "height", "city", "member", "label"],
    ["1001", "1.5", "Köln", "true", "cat"],
    ["1002", "1750.25", "New York", "false", "dog"],
    ["1003", "", "Köln", "true", "dog"],
    ["1004", "-2", "New York", "false", "cat"],
]
EDGES = [["source", "target", "weight"], ["1001", "1002", "0.5"], ["1002", "1003", "2"], ["1004", "1003", "1200.25"]]
EXPECTED = {(1001, 1002): 0.5, (1002, 1003): 2, (1004, 1003): 1200.25}


def text(rows, delimiter=",", **options):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return buffer.getvalue()


def cells(change, rows):
    return [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def grouped(cell):
    return f"{float(cell):,.2f}" if re.fullmatch(r"-?\d+\.\d+", cell) else cell


SAVED = {
    "clean": text,
    "tabs": lambda rows: text(rows, "\t"),
    "pipes": lambda rows: text(rows, "|"),
    "semicolons and decimal commas": lambda rows: text(cells(lambda c: c.replace(".", ","), rows), ";"),
    "quoted decimal commas": lambda rows: text(cells(lambda c: c.replace(".", ","), rows)),
    "thousands": lambda rows: text(cells(grouped, rows)),
    "German thousands": lambda rows: text(cells(lambda c: grouped(c).translate({44: 46, 46: 44}), rows), ";"),
    "a sep line": lambda rows: "sep=;\n" + text(rows, ";"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "spaces after commas": lambda rows: text(rows, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "padded cells": lambda rows: text([[f" {cell} " for cell in row] for row in rows]),
    "a header in capitals": lambda rows: text([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "columns in another order": lambda rows: text([row[::-1] for row in rows]),
    "Windows line ends": lambda rows: text(rows).replace("\n", "\r\n"),
    "old Mac line ends": lambda rows: text(rows).replace("\n", "\r"),
    "no last line end": lambda rows: text(rows).rstrip(),
    "a byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda rows: ("\ufeff" + text(rows)).encode("utf-16-be"),
    "Windows-1252": lambda rows: text(rows).encode("cp1252"),
    "gzipped UTF-16": lambda rows: gzip.compress(text(rows).encode("utf-16")),
    "empty rows": lambda rows: "\n" + text(rows).replace("\n", "\n,,\n\n  \n"),
    "a title": lambda rows: "Export of 3 May, final\n\n" + text(rows),
    "a title that a spreadsheet padded": lambda rows: text([["Export"] + [""] * (len(rows[0]) - 1), *rows]),
    "metadata above": lambda rows: "Author,Finance\nYear,2024\n" + text(rows),
    "comments": lambda rows: "# it's \"new\n" + text(rows[:2]) + "# a, b\n#more\n" + text(rows[2:]),
    "a commented header": lambda rows: "# " + text(rows),
    "trailing separators": lambda rows: text(rows).replace("\n", ",\n"),
    "trailing separators below the header": lambda rows: text(rows[:1]) + text(rows[1:]).replace("\n", ",\n"),
    "a total": lambda rows: text([*rows, ["Total", "", "17"] + [""] * (len(rows[0]) - 3)]),
    "two files joined": lambda rows: text(rows[:2]) + text([rows[0], *rows[2:]]),
    "pandas' index": lambda rows: text([["", *rows[0]], *([k, *row] for k, row in enumerate(rows[1:]))]),
    "ids as floats": lambda rows: re.sub(r"(100\d)", r"\1.0", text(rows)),
    "ids with thousands": lambda rows: re.sub(r"1(00\d)", r'"1,\1"', text(rows)),
}


@pytest.mark.parametrize("piece", [lines.PIECE, 130])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_graph(way, piece, imported, monkeypatch):
    monkeypatch.setattr(lines, "PIECE", piece)
    for edges, nodes in ((SAVED[way](EDGES), text(NODES)), (text(EDGES), SAVED[way](NODES))):
        graph = imported(edges, nodes, label="label", weight="weight", directed=True)
        assert (graph.ids, graph.edges) == ([1001, 1002, 1003, 1004], EXPECTED)
        assert graph.labels == ["cat", "dog", "dog", "cat"]
        names = {encoding.name.lower(): encoding.name for encoding in graph.info.encoding.columns}
        assert sorted(names) == ["city", "height", "member"]
        np.testing.assert_allclose(graph.numbers(names["height"]), [1.5, 1750.25, np.nan, -2], atol=1e-3)
        assert graph.feature(names["city"])[0].values == ["Köln", "New York"]


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("# Nodes: 3\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", {(1, 2), (2, 3)}),
        ("% sym\n%more\n 1   2\n2 \t3 # a remark\n", {(1, 2), (2, 3)}),
        ("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1\n2 3 1\n", {(1, 2), (2, 3)}),
        ("1 2 0,5\n2 3 1,5\n", {(1, 2), (2, 3)}),
        ("1,2\n", {(1, 2)}),
        ("My graph, by me\n1;2\n2;3\n", {(1, 2), (2, 3)}),
        ("buyer,seller\n1,2\n2,3\n", {(1, 2), (2, 3)}),
        (",0,1\n0,5,6\n1,6,7\n", {(5, 6), (6, 7)}),
        ("edge_id,buyer,seller\n1,5,6\n2,6,7\n", {(5, 6), (6, 7)}),
        ("dst_id,src_id\nb,a\nc,b\n", {("a", "b"), ("b", "c")}),
        ("ann bob\nbob cy\n", {("ann", "bob"), ("bob", "cy")}),
        ("id,friend_id,since\n5,6,2001\n5,7,2002\n", {(5, 6), (5, 7)}),
        ("caller,callee,start,end\n5,6,10,20\n", {(5, 6)}),
        ("day,from_user,to_user\n2024-01-02,5,6\n", {(5, 6)}),
        ("day,who,whom\n2024-01-02,5,6\n", {(5, 6)}),
        ("no,who,whom\n" + "".join(f"{k},5,6\n" for k in range(6)), {(5, 6)}),
        ("#py,ann\nbob,ann\ncy,bob\n", {("#py", "ann"), ("bob", "ann"), ("cy", "bob")}),
        ("from\tto\nof\tthe\n%\tof\n#\tthe\n", {("of", "the"), ("%", "of"), ("#", "the")}),
        ("0 1 {'weight': 1, 'c': 'a'}\n1 2 {}\n", {(0, 1), (1, 2)}),
        (f"{5:.18e} {60:.18e}\n", {(5, 60)}),
        ('"from" "to"\n"1" 5 6\n"2" 6 7\n', {(5, 6), (6, 7)}),
        ("tag,user\n" + "".join(f"ai,{k}\n" for k in range(9)), {("ai", str(k)) for k in range(9)}),
        ("a b\nb c\n", {("a", "b"), ("b", "c")}),
        ("go,to\nfrom,to\ngo,on\n", {("go", "to"), ("from", "to"), ("go", "on")}),
        ("u-1,u-2\nu-3,u-4\n", {("u-1", "u-2"), ("u-3", "u-4")}),
        ("payer,payee\nu-1,u-2\nu-3,u-4\n", {("u-1", "u-2"), ("u-3", "u-4")}),
        ("#ai,#ml\n#ml,#rl\n", {("#ai", "#ml"), ("#ml", "#rl")}),
        ("New York,Los Angeles\nLos Angeles,San Jose\n", {("New York", "Los Angeles"), ("Los Angeles", "San Jose")}),
        ('from,to\n"a,b","say ""c"""\n"x\n\n# y",5" disk\n', {("a,b", 'say "c"'), ("x\n\n# y", '5" disk')}),
        ("from,to\nsub,sum\ntotal,sum\n", {("sub", "sum"), ("total", "sum")}),
    ],
)
def test_edge_lists_with_and_without_headers(content, edges, imported):
    assert set(imported(content, directed=True).edges) == edges


def test_the_node_table_tells_whether_words_are_a_header(imported):
    nodes = "name,label\nann,x\nbob,y\ncy,x\ndee,y\n"
    for edges in ("ann,bob\ncy,dee\n", "payer,payee\nann,bob\ncy,dee\n"):
        assert set(imported(edges, nodes, label="label", directed=True).edges) == {("ann", "bob"), ("cy", "dee")}


def test_columns_without_a_header_go_by_number(imported):
    graph = imported("7 8 2.5\n8 9 1\n", "7,cat,0.5\n8,dog,1.5\n9,cat,4\n", label="2", weight="3")
    assert graph.labels == ["cat", "dog", "cat"] and graph.edges[8, 7] == 2.5
    np.testing.assert_allclose(graph.numbers("3"), [0.5, 1.5, 4], atol=1e-6)


@pytest.mark.parametrize(
    "nodes",
    ["#,size,label\n5,1.5,x\n6,2.5,y\n", ",size,label\n5,1.5,x\n6,2.5,y\n", "who,2023,label\n5,1.5,0\n6,2.5,1\n"],
)
def test_a_node_tables_first_column_holds_the_ids_whatever_it_is_called(nodes, imported):
    graph = imported("5,6\n", nodes)
    assert (graph.ids, len(graph.info.classes), graph.info.features) == ([5, 6], 2, 1)


def test_the_options_settle_what_is_ambiguous(imported):
    assert len(imported("ann,bob\ncy,dee\n", header=False).ids) == 4
    assert imported("ann,bob\ncy,dee\n", header=True).ids == ["cy", "dee"]
    assert imported("from:to\na:b\n", separator=":").ids == ["a", "b"]
    assert imported("from,to\nЯ,ы\n".encode("cp1251"), encoding="cp1251").ids == ["Я", "ы"]
    for decimal, weight in ((".", 1234), (",", 1.234)):
        graph = imported("a;b;w\n1;2;1,234\n", weight="w", decimal=decimal)
        assert graph.edges[1, 2] == pytest.approx(weight)


PACKERS = {
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    **{f"bzip2 -{level}": partial(bz2.compress, compresslevel=level) for level in range(1, 10)},
}


@pytest.mark.parametrize("packer", PACKERS)
def test_compression_is_told_by_content_and_a_cut_file_is_refused(packer, imported):
    packed = PACKERS[packer](text(EDGES[:2]).encode()) + PACKERS[packer](text(EDGES[2:]).encode())
    assert imported(packed, weight="weight", directed=True).edges == EXPECTED
    with pytest.raises(InputError, match=r"Cannot read edges\.csv"):
        imported(packed[:-10])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_may_first_show_far_into_the_file(encoding, imported, monkeypatch):
    monkeypatch.setattr(lines, "PIECE", 64)
    assert imported(("from,to\n" + "a,b\n" * 100 + "a,é\n").encode(encoding)).ids == ["a", "b", "é"]


@pytest.mark.parametrize("examined", [64, 411])
def test_utf8_is_read_wherever_the_detection_ends(examined, imported, monkeypatch):
    monkeypatch.setattr(lines, "DETECTION_BYTES", examined)
    assert imported("from,to\n" + "a,b\n" * 100 + "a,é\n").ids == ["a", "b", "é"]


def test_another_encoding_that_shows_after_the_detection_must_be_named(imported, monkeypatch):
    monkeypatch.setattr(lines, "DETECTION_BYTES", 64)
    content = ("from,to\n" + "a,b\n" * 100 + "a,é\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 102: this is not UTF-8 text.*--encoding cp1252"):
        imported(content)
    assert imported(content, encoding="cp1252").ids == ["a", "b", "é"]


def test_utf8_with_a_stray_byte_is_refused(imported):
    with pytest.raises(InputError, match="line 2 is UTF-8 text, but the file as a whole is not"):
        imported("from,to\nMüller,b\n".encode() + b"\xe9,c\n")


@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrules_the_encoding_given_for_other_files(marked, imported):
    assert imported("from,to\nЯ,ы\n".encode("cp1251"), "id\nы\nЯ\n".encode(marked), encoding="cp1251").ids == ["ы", "Я"]


def test_clean_csv_needs_only_arrows_reader(imported, monkeypatch):
    monkeypatch.delattr(cell_rules, "_split_plainly")
    assert set(imported('from,to\n"a,b",é\n-1,"c ""d"""\n', directed=True).edges) == {("a,b", "é"), ("-1", 'c "d"')}


@pytest.mark.parametrize(
    ("piece", "rows"),
    [
        (",1\n,2", {5: ["", "1"], 6: ["", "2"]}),
        ('"""a""",1\n"$b, c",2', {5: ['"a"', "1"], 6: ["$b, c", "2"]}),
        ('"a,b",1\n\n# c\n---\n"#d",2', {5: ["a,b", "1"], 9: ["#d", "2"]}),
        ('"a\nb",1\nc,2', {5: ["a\nb", "1"], 7: ["c", "2"]}),
    ],
)
def test_arrow_reads_any_first_cell_and_keeps_the_line_numbers(piece, rows, monkeypatch):
    monkeypatch.delattr(cell_rules, "_split_plainly")
    records = cell_rules.Splitter("edges.csv", ",").split(5, piece)
    assert dict(zip(records.lines, records.cells.to_pylist(), strict=True)) == rows


def test_a_guessed_encoding_is_said(imported, caplog):
    imported("from,to\na,b\nMüller,b\n".encode("cp1252"))
    assert "read as Windows-1252: line 3 has 'Müller'" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("ann,bob\ncy,dee\n", {}, "edges.csv, line 1: 'ann', 'bob' may be the header or the first row"),
        ("a;b;w\n1;2;5\n\n1;3;1,234\n", {"weight": "w"}, "line 4: '1,234' in column 'w' may have a decimal mark or"),
        ("a,b\n1,2\n# note\n\n3\n4,5\n", {}, "edges.csv, line 5: '3' has 1 cell, but the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "edges.csv, line 3: '3,4,5' has 3 cells"),
        ('from,to\n"x\ny",z\nq,\n', {}, "edges.csv, line 4: the empty cell in column 'to' names no node"),
        ('from,to\n1,2\n3,"4\n5,6\n', {}, "edges.csv, line 3: a quotation mark in '3,\"4' is not closed"),
        ('from,to\n1,2\n3,"4\n5,6\n7,"8"\n', {}, "edges.csv, line 3: a quotation mark"),
        ('from\tto\tnote\n1\t2\t"\n2\t3\tx\n3\t4\t"\n', {}, "edges.csv, line 2: a quotation mark"),
        ("0,1,0,0,1\n" * 5, {}, "it looks like a matrix"),
        ("user1,user2\nuser10,user11\n", {}, "may be the header or the first row"),
        (
            "ref,who,whom\n" + "".join(f"t{k},{k * 7 % 30},{k * 11 % 30}\n" for k in range(30)),
            {},
            "any of the columns 'ref', 'who', 'whom' may be the ends",
        ),
        ("1,2\n3,4\n5,6\nNA,7\n", {}, "edges.csv, line 4: node 'NA' is a word among ids that are numbers"),
        ("1,2\n3,1.23457E+11\n", {}, "line 2: node '1.23457E+11' is what a spreadsheet leaves of an id"),
        ("1,2\n3,4\n#N/A,4\n", {}, "line 3: node '#N/A' is what a spreadsheet leaves"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "edges.csv, line 1: this is not UTF-8 text"),
        ("a,b\né,2\n".encode() + b"\xe9,3\n", {"encoding": "utf-8"}, "edges.csv, line 3: this is not UTF-8 text"),
        (gzip.compress(b"1,2\n" * 1000, mtime=0)[:-20], {}, "Cannot read edges.csv"),
        (b"PK\x03\x04....", {}, "is a workbook or a zip archive"),
        (b"PAR1 and no more", {}, "Cannot read edges.csv as Parquet"),
        ("\n\n", {}, "edges.csv has no rows"),
        ("from,to\n", {}, "edges.csv has no edges"),
        ("1\n2\n", {}, "an edge needs one for its source and another for its target"),
        ("from,to,cost\n1,2,3\n", {"weight": "cots"}, "has no column 'cots' (--weight). Did you mean 'cost'?"),
        ("1,2,3\n", {"weight": "cost"}, "its columns are numbered 1 to 3"),
        ("1,2\n", {"label": "y"}, "--label names a column of the node table"),
        ("1,2\n", {"encoding": "klingon"}, "should be the name of an encoding"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, options, message, imported):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(content, **options)


def test_line_numbers_and_quoted_cells_hold_across_pieces(imported, monkeypatch):
    monkeypatch.setattr(lines, "PIECE", 64)
    rows = "from,to\n" + "".join(f'"a\n{"b" * (k % 70)}\n{k}",z\n' for k in range(100))
    assert len(imported(rows).ids) == 101
    with pytest.raises(InputError, match="line 302: 'x' has 1 cell"):
        imported(rows + "x\n")


def test_a_parquet_folder_is_read_in_order_and_errors_name_the_part(imported, tmp_path):
    for name, (source, target) in {"year=1/a": ([1, 2], [2, 3]), "year=2/b": ([3], [4])}.items():
        (path := tmp_path / "edges" / name).parent.mkdir(parents=True)
        kind = pa.int32() if source[0] == 1 else pa.int64()
        pyarrow.parquet.write_table(pa.table({"src": pa.array(source, kind), "dst": target}), path)
    (tmp_path / "edges/_SUCCESS").touch()
    assert imported(tmp_path / "edges", weight="year", directed=True).edges == {(1, 2): 1, (2, 3): 1, (3, 4): 2}
    with pytest.raises(InputError, match=r"edges/year=2/b, row 1: node 4 is not in nodes.csv \(1 such edge\)"):
        imported(tmp_path / "edges", "id\n1\n2\n3\n")
    pyarrow.parquet.write_table(pa.table({"src": [1], "to": [2]}), tmp_path / "edges/year=2/c")
    with pytest.raises(InputError, match=r"Only one of .* has the column 'dst'"):
        imported(tmp_path / "edges")


def test_each_limit_is_a_refusal(imported, monkeypatch):
    with pytest.raises(InputError, match="line 2 is longer than the limit of 16,777,216 characters"):
        imported(gzip.compress(b"1,2\n" + b"x" * 2**25, 1))
    with pytest.raises(InputError, match="50,001 columns, over the limit of 50,000"):
        imported("1,2\n", ("1," * limits.COLUMNS + "1\n") * 2)
    nodes = "id,kind\n" + "".join(f"{k},k{k % 10_001}\n" for k in range(30_000))
    with pytest.raises(InputError, match="10,001 classes, over the limit of 10,000"):
        imported("1,2\n", nodes, label="kind")
    monkeypatch.setattr(limits, "CATEGORIES", 10_000)
    with pytest.raises(InputError, match="'kind' has 10,001 different values, over the limit"):
        imported("1,2\n", nodes)
