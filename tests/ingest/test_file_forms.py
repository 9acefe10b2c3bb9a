"""Forms of file that are read, or refused with their real cause."""

import gzip
import io
import sqlite3
import struct
import tarfile
from contextlib import closing

import pyarrow as pa
import pytest

from dist_dignn.errors import InputError


@pytest.mark.parametrize("options", [{}, {"separator": "::"}])
def test_movielens_double_colons_separate_columns(options, imported):
    ratings = "1::2::5::978300760\n2::2::3::978300761\n3::1::4::978300762\n"
    films = '1::Heat, The (1995)::Action|Crime\n2::"Up::2" (2009)::Action|Comedy\n'
    graph = imported(ratings, films, bipartite=True, directed=True, time="4", **options)
    assert set(graph.edges) == {(1, 2), (2, 2), (3, 1)}
    assert graph.store.columns()["2"].to_pylist()[:2] == ["Heat, The (1995)", "Up::2 (2009)"]


@pytest.mark.parametrize("separator", ",\t ")
def test_a_double_colon_inside_ids_is_no_separator(separator, imported):
    content = f"Gene::1{separator}Gene::2\nGene::2{separator}Gene::3\n"
    assert imported(content).ids == ["Gene::1", "Gene::2", "Gene::3"]


def test_zstd_with_the_skippable_frames_of_pzstd_is_read(imported):
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (b"from,to\n1,2\n", b"2,3\n")]
    content = b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    assert set(imported(content, directed=True).edges) == {(1, 2), (2, 3)}


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{u} " + " ".join(str((3 * u + 7 * k) % 80) for k in range(2 + u % 9)) + "\n" for u in range(60)),
        "".join(f"{u} " + " ".join(str((3 * u + 7 * k) % 80) for k in range(5)) + "\n" for u in range(60)),
        "0 1 2 3\n1 2\n2 3 4\n",
        "user items\n0 1 2 3\n1 2\n2 3 4\n3 4 5\n4 1 2 3 5\n",
        "0\t1,2,3\n1\t2,5\n2\t3,4\n",
        'source,targets\n0,"[1, 2]"\n1,[3]\n',
        pa.table({"user": [0, 1], "items": [[1, 2], [3]]}),
    ],
    ids=["ragged", "even", "tiny", "with a header", "lists", "lists in brackets", "Parquet lists"],
)
def test_an_adjacency_list_is_refused_as_one(content, imported):
    with pytest.raises(InputError, match=r"adjacency list.*read_adjlist"):
        imported(content, bipartite=True)


@pytest.mark.parametrize("options", [{}, {"header": True}, {"time": "timestamp"}])
@pytest.mark.parametrize("features", ["0.5,1.5", "0.5,1.5,2.5"])
def test_a_header_shorter_than_its_rows_is_named_as_the_cause(features, options, imported):
    content = "user,item,timestamp,features\n" + "".join(f"{k % 3},{10 + k % 4},{k},{features}\n" for k in range(12))
    with pytest.raises(InputError, match="line 1: the header is shorter than its rows, with 4 names for"):
        imported(content, **options)


def test_no_header_skips_a_short_one(imported):
    graph = imported("user,item,features\n1,5,0.5,1.5\n2,6,0.5,2.5\n", header=False, directed=True)
    assert set(graph.edges) == {(1, 5), (2, 6)}


def test_a_sqlite_database_is_refused_as_one(imported, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop")) as database:
        database.execute("create table buys (user integer, item integer)")
    with pytest.raises(InputError, match=r"shop is a SQLite database.*dist-dignn schema"):
        imported(tmp_path / "shop")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_file_is_refused_as_one(form, pack, imported):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w", format=form) as tar:
        tar.addfile(tarfile.TarInfo("edges.csv"))
    with pytest.raises(InputError, match=r"is a tar archive.*tar -xf"):
        imported("1,2\n", features=pack(archive.getvalue()))
