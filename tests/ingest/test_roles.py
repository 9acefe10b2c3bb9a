"""A column or a table gets its role where there is one reading. Otherwise the import asks."""

import re

import numpy as np
import pandas as pd
import pytest

from dist_dignn.errors import InputError
from dist_dignn.ingest import names
from dist_dignn.ingest.edge_columns import choose_columns
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.table import open_table
from dist_dignn.storage import Location

ROW = np.arange(200)
USER = ROW % 40 + 1
ITEM = (ROW * 7 + ROW // 40) % 53 + 1
STARS = ROW % 5 + 1
ORDER = 70_000 + 3 * ROW
UNIX = 990_000_000 + 60 * ROW


def words(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


def text(header, *columns):
    rows = [header] * bool(header) + [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    return "\n".join(rows) + "\n"


@pytest.fixture
def ends(tmp_path):
    def choose(content, **options):
        (file := tmp_path / "edges.csv").write_text(content)
        given = ImportOptions(edges=str(file), **options)
        table = open_table(Location.of(file), given, Hints(repeats_ids=True))
        return [table.names[index] for index in choose_columns(table, given)]

    return choose


@pytest.mark.parametrize(
    ("header", "columns", "expected"),
    [
        ("userId,movieId,rating,timestamp", (USER, ITEM, STARS, UNIX), "userId movieId"),
        ("user_id:token,item_id:token,rating:float", (USER, ITEM, ROW), "user_id:token item_id:token"),
        ("timestamp,user,item", (UNIX, USER, ITEM), "user item"),
        ("id,user,item,device", (ROW, USER, ITEM, words("d", STARS)), "user item"),
        ("subject,relation,object", (USER, STARS, ITEM), "subject object"),
        ("step,type,nameOrig,nameDest", (USER, STARS, words("C", USER), words("M", ITEM)), "nameOrig nameDest"),
        ("source_city,target_city,source,target", (STARS, STARS, USER, ITEM), "source target"),
        ("", (USER, ITEM, STARS, UNIX), "1 2"),
        ("", (USER, ITEM, 100 + ROW % 90), "1 2"),
        ("", (ROW, ROW + 1, STARS), "1 2"),
        ("", (ROW % 4, ROW, STARS, UNIX), "1 2"),
        ("", (ROW + 0.5, USER, ITEM), "2 3"),
        ("", (words("e", USER), words("e", ITEM), words("r", STARS)), "1 2"),
    ],
)
def test_ends_with_one_reading_are_taken(header, columns, expected, ends):
    assert ends(text(header, *columns)) == expected.split()


@pytest.mark.parametrize(
    ("header", "columns", "candidates"),
    [
        ("order_id,customer_id,product_id", (ORDER, USER, ITEM), "order_id customer_id product_id"),
        ("invoice,customer,product", (ROW // 3, USER, ITEM), "invoice customer product"),
        ("order,customer,product", (ORDER, USER, STARS), "order customer product"),
        ("id,parent_id,owner_id", (ROW, USER, ITEM), "id parent_id owner_id"),
        ("step,amount,debtor,creditor", (ROW // 9, ROW, USER, ITEM), "step debtor creditor"),
        ("src_city,dst_city,src_ip,dst_ip", (STARS, STARS, USER, ITEM), "src_city dst_city src_ip dst_ip"),
        ("", (words("e", USER), words("r", STARS), words("e", ITEM)), "1 2 3"),
        ("", (USER, STARS, ITEM), "1 2 3"),
        ("", (ORDER, USER, STARS), "1 2 3"),
        ("", (UNIX // 200, ITEM, USER), "1 2 3"),
    ],
)
def test_ends_with_several_readings_are_asked_for(header, columns, candidates, ends):
    listed = ", ".join(map(repr, candidates.split()))
    with pytest.raises(InputError, match=re.escape(f"{listed} may be the ends of an edge. Pass --source and --target")):
        ends(text(header, *columns))
    first, *_, last = candidates.split()
    assert ends(text(header, *columns), source=last, target=first) == [last, first]


@pytest.mark.parametrize(
    "pair",
    ["user item", "userId movieId", "user_id:token item_id:token", "uid iid", "drug protein", "from_user to_shop"],
)
def test_names_of_two_kinds(pair):
    assert names.name_two_kinds(*pair.split())


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "1 2",
            "u v",
            "from to",
            "FromNodeId ToNodeId",
            "fromuser touser",
            "id_1 id_2",
            "userA userB",
            "id friend_id",
        ),
        *("user friend", "paper cited_paper", "buyer seller", "nameOrig nameDest", "origin destination", "payer payee"),
        *("sender receiver", "citing cited", "follower followee", "parent child", "head tail", "start_id end_id"),
    ],
)
def test_names_of_one_kind(pair):
    assert not names.name_two_kinds(*pair.split())


def test_users_and_items_with_the_same_numbers_are_merged_only_on_request(imported):
    edges = text("viewer,film", USER, ITEM)
    with pytest.raises(InputError, match=r"40 ids stand under both 'viewer' and 'film'.*--no-bipartite"):
        imported(edges)
    assert imported(edges, bipartite=True).info.nodes == 93
    assert imported(edges, bipartite=False).info.nodes == 53


def test_ends_without_a_header_that_count_up_to_different_numbers_are_merged_only_on_request(imported):
    edges = text("", USER, ITEM)
    with pytest.raises(InputError, match=r"40 ids stand under both '1' and '2'.*--no-bipartite"):
        imported(edges)
    assert imported(edges, bipartite=False).info.nodes == 53
    children = np.arange(1, 100)
    assert imported(text("", (children - 1) // 2, children)).info.nodes == 100


def node_table(id_name, count):
    ids = np.arange(1, count + 1)
    return text(id_name and f"{id_name},size", ids, ids + 0.5)


@pytest.mark.parametrize(
    ("header", "nodes", "options", "side", "total"),
    [
        ("", node_table("", 53), {}, "target", 93),
        ("", node_table("", 40), {}, "source", 93),
        ("viewer,film", node_table("viewer_id", 60), {}, "source", 113),
        ("viewerId,filmId", node_table("Films", 60), {}, "target", 100),
        ("viewer,film", node_table("id", 60), {"node_side": "source"}, "source", 113),
    ],
    ids=["the targets' ids", "the sources' ids", "the source's name", "the target's name", "the option"],
)
def test_the_node_table_describes_its_own_side(header, nodes, options, side, total, imported):
    graph = imported(text(header, USER, ITEM), nodes, bipartite=True, directed=True, **options)
    assert graph.info.nodes == total
    assert f"describes the {side}s" in graph.facts["node file"]
    assert set(graph.edges) == set(zip(USER, ITEM, strict=True))
    own = graph.store.types() == ("source", "target").index(side)
    sizes = graph.numbers(graph.info.encoding.columns[0].name)
    np.testing.assert_allclose(sizes, np.where(own, np.add(graph.ids, 0.5), np.nan), atol=1e-4)


@pytest.mark.parametrize("listed", [60, 52, 45])
def test_a_table_that_fits_both_sides_needs_its_side_named(listed, imported):
    with pytest.raises(InputError, match=r"may describe either side.*--node-side source"):
        imported(text("viewer,film", USER, ITEM), node_table("id", listed), bipartite=True)


def test_a_table_of_both_sides_describes_both(imported):
    graph = imported("user,item\nu1,i1\nu2,i1\n", "id,size\nu1,1\ni1,2\nu2,4\n", bipartite=True)
    assert graph.ids == ["u1", "i1", "u2"]
    assert graph.store.types().tolist() == [0, 1, 0]


def test_the_features_of_the_other_side_are_not_joined_on_this_one(imported):
    ages = node_table("viewer", 40).replace("size", "age")
    with pytest.raises(InputError, match="describe different sides"):
        imported(text("viewer,film", USER, ITEM), node_table("film", 53), ages, bipartite=True)


@pytest.mark.parametrize("option", ["--edges", "--nodes", "--features", "--edge-label"])
def test_a_second_table_is_refused(option, cli, tmp_path):
    edges = ["--edges", "e.csv"] * (option != "--edges")
    status, _, error = cli("import", *edges, option, "a.csv", option, "b.csv", "--out", tmp_path / "G")
    assert status == 1
    assert f"{option} takes one value, but got a.csv and b.csv" in error


RING = "from,to\n0,1\n1,2\n2,3\n3,0\n"
NODES = pd.DataFrame({"rank": [2, 0, 3, 1], "zone": pd.Categorical([10, 77, 10, 20]), "label": list("abba")})


def test_two_columns_that_hold_the_edges_ids_need_the_id_named(imported):
    nodes = NODES.assign(customer=range(4))
    with pytest.raises(InputError, match=r"any of the columns 'rank', 'customer' may hold the ids.*Pass --id"):
        imported(RING, nodes)
    assert imported(RING, nodes, id="customer").ids == [0, 1, 2, 3]
    with pytest.raises(InputError, match="any of the columns 'rank', 'customer' may hold the ids"):
        imported(RING, "id\n0\n1\n2\n3\n", nodes[["rank", "customer"]])


def saved(frame, folder):
    frame.to_parquet(file := folder / "frame.parquet")
    return file


@pytest.mark.parametrize(
    "frame",
    [NODES.rename_axis("customer"), NODES.rename_axis("customer").iloc[[1, 0, 3, 2]], NODES[["label", "zone"]]],
    ids=["a RangeIndex", "a stored index", "an index without a name"],
)
def test_pandas_index_holds_the_ids_and_its_categories_stay_categories(frame, imported, tmp_path):
    graph = imported(RING, saved(frame, tmp_path))
    assert dict(zip(graph.ids, graph.labels, strict=True)) == dict(enumerate("abba"))
    assert graph.feature("zone")[0].values == ["10", "20", "77"]


@pytest.mark.parametrize("levels", [["user", "item"], [None, None]])
def test_pandas_two_index_levels_are_the_ends(levels, imported, tmp_path):
    log = pd.DataFrame({"user": USER, "item": ITEM, "stars": STARS})
    pairs = log.groupby(["user", "item"]).agg(times=("stars", "size"), best=("stars", "max")).rename_axis(levels)
    graph = imported(saved(pairs, tmp_path), bipartite=True, directed=True)
    assert set(graph.edges) == set(zip(USER, ITEM, strict=True))


def test_the_row_numbers_that_a_filter_leaves_do_not_shift_the_columns(imported, tmp_path):
    frame = pd.DataFrame({"a": [5, 6, 7, 8], "b": [6, 7, 8, 9]}).iloc[[0, 1, 3]]
    assert set(imported(saved(frame, tmp_path), source="1", directed=True).edges) == {(5, 6), (6, 7), (8, 9)}


@pytest.mark.parametrize(
    ("cells", "ids"),
    [(["13", "12", "11"], [13, 12, 11]), (["13.0", "12.0", "11.0"], [13, 12, 11]), (["0.5", "1.5", "2.5"], [0, 1, 2])],
    ids=["ids", "ids as floats", "no ids"],
)
def test_row_numbers_hold_the_ids_only_if_the_next_column_cannot(cells, ids, imported):
    graph = imported(text("from,to", ids[:2], ids[1:]), text(",customer,label", range(3), cells, list("aab")))
    assert dict(zip(graph.ids, graph.labels, strict=True)) == dict(zip(ids, "aab", strict=True))
