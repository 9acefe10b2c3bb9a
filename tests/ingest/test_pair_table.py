"""Which nodes the tables of ``--pairs`` and ``--nodes`` name."""

import numpy as np
import pandas as pd
import pytest

from dist_dignn.errors import InputError
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.ingest.pair_table import read_nodes, read_pairs
from dist_dignn.storage import Location
from tests.support.tables import importer


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """The shop has the users 1 to 40 and the items 1 to 30."""
    imported = importer(tmp_path_factory.mktemp("graphs"))
    bought = pd.DataFrame({"user": np.arange(120) % 40 + 1, "item": np.arange(120) * 7 % 30 + 1})
    paid = bought.set_axis(["payer", "payee"], axis=1).assign(amount=np.random.default_rng(0).lognormal(4, 1.8, 120))
    return {
        "shop": imported(bought, bipartite=True, source="user", target="item").store,
        "directed": imported(paid, directed=True, edge_features=["amount"]).store,
        "undirected": imported(paid[["payer", "payee"]]).store,
    }


def described(store, nodes):
    ids = store.ids().take(nodes).to_pylist()
    sides = store.types()
    return (
        ids if sides is None else [f"{('user', 'item')[side]} {k}" for side, k in zip(sides[nodes], ids, strict=True)]
    )


@pytest.fixture
def pairs(graphs, tmp_path):
    def read(graph, text, ends=(None, None), side=None, wanted=None, **options):
        (tmp_path / "pairs.csv").write_text(text)
        file = Location.of(tmp_path / "pairs.csv")
        (rows,) = read_pairs(file, NodeLookup(graphs[graph]), wanted or EdgeInfo(), list(ends), side, **options)
        return described(graphs[graph], np.append(rows.sources, rows.targets))

    return read


@pytest.fixture
def nodes(graphs, tmp_path):
    def read(text, column=None, side=None):
        (tmp_path / "nodes.csv").write_text(text)
        found, _ = read_nodes(Location.of(tmp_path / "nodes.csv"), NodeLookup(graphs["shop"]), column, side)
        return described(graphs["shop"], found)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "item_id,user_id\n20,5\n",
        "ItemID,age,UserID\n20,25,5\n",
        "item,customer\n20,5\n",
        ",movie,user\n0,20,5\n",
        "target,source\n20,5\n",
        "to,from\n20,5\n",
        "source_rank,source,target\n1,5,20\n",
        "source,target,type\n5,20,purchase\n",
        "5,20\n",
    ],
)
def test_pairs_with_one_reading_are_read_by_it(text, pairs):
    assert pairs("shop", text) == ["user 5", "item 20"]


@pytest.mark.parametrize(
    ("graph", "text", "candidates"),
    [
        ("shop", "movie,viewer\n20,5\n", "'movie', 'viewer'"),
        ("shop", "item_no,user_no\n20,5\n", "'item_no', 'user_no'"),
        ("shop", "age,movie,user\n25,20,5\n", "'age', 'movie'"),
        ("shop", "3,5,20\n", "'1', '2', '3'"),
        ("directed", "creditor,debtor\n20,5\n", "'creditor', 'debtor'"),
        ("directed", "src_zone,src_host,dst_host\n1,5,20\n", "'src_zone', 'src_host'"),
        ("undirected", "order,a,b\n3,5,20\n", "'order', 'a', 'b'"),
    ],
)
def test_pairs_with_several_readings_are_refused_with_the_candidates(graph, text, candidates, pairs):
    with pytest.raises(InputError, match=f"{candidates} is the .* --source and --target"):
        pairs(graph, text)


def test_a_rating_is_no_end(pairs):
    assert pairs("shop", "user,rating,movie\n5,4,20\n") == ["user 5", "item 20"]
    with pytest.raises(InputError, match="a pair needs one for its source and another for its target"):
        pairs("shop", "user,rating\n5,4\n")


def test_two_unknown_columns_are_a_pair_where_their_order_does_not_matter(pairs):
    assert pairs("undirected", "a,b\n20,5\n") == [20, 5]


def test_options_and_the_type_column_say_which_end_is_which(pairs):
    assert pairs("shop", "movie,viewer\n20,5\n", ("viewer", None)) == ["user 5", "item 20"]
    assert pairs("shop", "user,item\n5,20\n", ("item", "user")) == ["item 20", "user 5"]
    assert pairs("shop", "source,target,type\n20,5,item\n") == ["item 20", "user 5"]
    assert pairs("shop", "source,target\n20,5\n", side=1) == ["item 20", "user 5"]


def test_an_id_that_only_the_other_type_has_is_refused(pairs, nodes):
    with pytest.raises(InputError, match="'35' in column 'item' is no node on that side"):
        pairs("shop", "user,item\n5,35\n")
    with pytest.raises(InputError, match="'35' in column 'id' is no node on that side"):
        nodes("id,type\n35,item\n")


def test_the_time_of_labelled_edges_is_read_and_is_no_end(imported, tmp_path):
    edges = pd.DataFrame({"source": range(30), "target": range(1, 31), "day": range(30), "late": ["yes", "no"] * 15})
    store = imported(edges, time="day", edge_label="late").store
    (tmp_path / "pairs.csv").write_text("day,source,payee\n40,5,20\n")
    (rows,) = read_pairs(Location.of(tmp_path / "pairs.csv"), NodeLookup(store), EdgeInfo(), [None, None], None)
    assert store.ids().take(rows.targets).to_pylist() == [20]
    assert rows.times.tolist() == [40]


def test_pairs_in_cents_are_refused_unless_drift_is_allowed(graphs, pairs):
    cents = np.random.default_rng(1).lognormal(4, 1.8, 100) * 100
    text = pd.DataFrame({"payer": 1, "payee": 2, "amount": cents}).to_csv(index=False)
    wanted = graphs["directed"].info.edge_table
    with pytest.raises(InputError, match=r"'amount' in pairs\.csv .* change of unit"):
        pairs("directed", text, wanted=wanted)
    assert pairs("directed", text, wanted=wanted, allow_drift=True) == [1] * 100 + [2] * 100


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("age,user_id\n25,5\n", {}, ["user 5"]),
        ("price,ItemId\n25,5\n", {}, ["item 5"]),
        ("items\n5\n", {}, ["item 5"]),
        ("item_no\n5\n", {}, ["item 5"]),
        ("product_id\n5\n", {"side": 1}, ["item 5"]),
        ("id,node_type\n5,item\n", {}, ["item 5"]),
        ("id\n5\n", {}, ["user 5"]),
        ("5\n", {}, ["user 5"]),
        ("5\n", {"side": 1}, ["item 5"]),
        ("id,type\n5,item\n5,User\n5,item\n", {}, ["item 5", "user 5"]),
        ("user,type\n5,premium\n", {}, ["user 5"]),
        ("user,item\n5,20\n", {"side": 1}, ["item 20"]),
        ("age,who\n25,5\n", {"column": "who"}, ["user 5"]),
    ],
)
def test_nodes_are_named_by_their_column_their_type_or_an_option(text, options, expected, nodes):
    assert nodes(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("age,who\n25,5\n", {}, "'age', 'who' holds .* --id"),
        ("id,user\n25,5\n", {}, "'id', 'user' holds .* --id"),
        ("25,5\n", {}, "'1', '2' holds .* --id"),
        ("product_id\n5\n", {}, "'product_id' is named like neither node type.* --type"),
        ("id,type\n5,movie\n", {}, "'movie' .* is no node type"),
        ("id,type\n5,item\n6,\n", {}, "line 3: the empty cell .* is no node type"),
        ("id,type\n5,item\n", {"side": 0}, "not the type that --type names"),
        ("user\n5\n", {"side": 1}, "the header says 'user'"),
    ],
)
def test_nodes_with_several_readings_are_refused(text, options, said, nodes):
    with pytest.raises(InputError, match=said):
        nodes(text, **options)


def test_one_id_is_of_the_named_type_or_the_usual_one_and_else_refused(graphs):
    lookup = NodeLookup(graphs["shop"])
    found = [lookup.node(5, "Item", 0), lookup.node("5", None, 0), lookup.node(5, "target", None)]
    assert described(graphs["shop"], found) == ["item 5", "user 5", "item 5"]
    with pytest.raises(InputError, match="--type 'user' or --type 'item'"):
        lookup.node(5, None, None)
    with pytest.raises(InputError, match="no node 35 of the type 'item'"):
        lookup.node(35, None, 1)
    with pytest.raises(InputError, match="has one here"):
        NodeLookup(graphs["directed"]).node(5, "payer", None)
