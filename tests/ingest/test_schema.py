import sqlite3

import numpy as np
import pandas as pd
import pytest
import yaml

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.typed import TypedGraph
from dist_dignn.storage import Location
from tests.support.shop import KEYS, day, schema_of, shop


@pytest.fixture
def tables():
    return shop()


def imported(schema, **options):
    return GraphStore.open(Location.of(dist_dignn.import_graph(schema=schema, quiet=True, **options)))


def columns_of(store, table):
    return [column.name for own in store.info.tables_of_schema if own.name == table for column in own.columns]


def edges_of(store, name):
    graph = TypedGraph.read(store)
    (edges,) = (own for own in graph.edges if own.info.name == name)
    ends = zip((edges.info.source, edges.info.target), (edges.rows.sources, edges.rows.targets), strict=True)
    return list(zip(*(graph.nodes[kind].ids.take(nodes).to_pylist() for kind, nodes in ends), strict=True))


def test_tables_with_ids_are_node_types_and_keys_are_relations(tables):
    store = imported(schema_of(tables))
    assert {kind.name: kind.rows for kind in store.info.node_types} == {
        "users": 150,
        "items": 30,
        "orders": len(tables["orders"]),
        "brands": 3,
    }
    assert edges_of(store, "reviews") == list(zip(tables["reviews"].user_id, tables["reviews"].item_id, strict=True))
    assert edges_of(store, "items.brand") == list(zip(tables["items"].item_id, tables["items"].brand, strict=True))
    assert (columns_of(store, "users"), columns_of(store, "reviews")) == (["age", "country"], ["stars"])


def test_a_column_of_an_edge_table_names_the_relations(tables):
    schema = schema_of(tables, None)
    schema["tables"]["reviews"]["relation"] = "stars"
    store = imported(schema)
    worst = tables["reviews"][tables["reviews"].stars == 1]
    assert edges_of(store, "reviews.1") == list(zip(worst.user_id, worst.item_id, strict=True))


def test_examples_with_times_are_split_by_them(tables):
    examples = imported(schema_of(tables)).examples()
    trained, validated, tested = (examples.times[examples.roles[:, 0] == role] for role in (TRAIN, VAL, TEST))
    assert trained.max() < validated.min() <= validated.max() < tested.min()


def test_a_split_without_validation_gives_up_a_fifth_of_its_training_examples(tables):
    tables["tastes"]["split"] = ["train"] * 100 + ["test"] * 50
    (split,) = imported(schema_of(tables, "tastes", split="split")).info.splits
    assert (split.train + split.val, split.test) == (100, 50)
    assert split.val == pytest.approx(20, abs=2)


def test_the_label_and_the_split_of_a_table_are_no_features_of_it(tables):
    tables["users"] = tables["tastes"] = tables["users"].assign(taste=tables["tastes"].taste, fold="train")
    store = imported(schema_of(tables, "tastes", split="fold"))
    assert columns_of(store, "users") == ["age", "country"]
    assert columns_of(store, "brands") == ["(id)"]


def test_no_row_after_the_last_training_example_shapes_an_encoding(tables):
    before = imported(schema_of(tables)).info.tables_of_schema
    late = tables["orders"].placed > day(200)
    tables["orders"].loc[late, "amount"] *= 1000
    after = imported(schema_of(tables)).info.tables_of_schema
    assert late.any() and [table.columns for table in after] == [table.columns for table in before]


def test_columns_that_were_written_later_are_left_out_and_named(tables, capsys):
    last = tables["orders"].groupby("user_id").placed.max()
    share = tables["activity"].groupby("user_id").active.mean()
    users = tables["users"]
    tables["users"] = users.assign(
        closed=users.user_id.map(last), loyalty=users.user_id.map(share), born=day(-9000 - users.age)
    )
    schema = schema_of(tables)
    assert columns_of(imported(schema), "users") == ["age", "country", "born"]
    warned = capsys.readouterr().err
    assert "'closed' of users has dates after" in warned and "'loyalty' of users predicts the label too well" in warned
    schema["tables"]["users"]["include"] = "loyalty"
    assert "loyalty" in columns_of(imported(schema), "users")


def test_a_few_keys_that_match_nothing_are_named_and_count_as_empty(tables, capsys):
    tables["orders"].loc[4, "user_id"] = "u-gone"
    assert len(edges_of(imported(schema_of(tables)), "orders.user_id")) == len(tables["orders"]) - 1
    assert "orders, row 5: 'u-gone' in column 'user_id' matches no id of users" in capsys.readouterr().err
    with pytest.raises(InputError, match="orders, row 5: 'u-gone'"):
        imported(schema_of(tables), unknown_nodes="error")
    assert edges_of(imported(schema_of(tables), unknown_nodes="add"), "orders.user_id")[4] == (4, "u-gone")


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("orders", lambda rows: rows.assign(user_id="U-1"), r"orders, row 1: 'U-1' .* matches no id .* It has 'u-1'"),
        (
            "items",
            lambda rows: pd.concat([rows, rows[2:3]], ignore_index=True),
            "items, row 31: 2 .* already, at row 3",
        ),
        (
            "reviews",
            lambda rows: rows.assign(posted=1.7e9),
            "reviews, row 1: 1700000000.0 .* is a number, but the times",
        ),
        ("orders", lambda rows: rows.assign(placed=rows.placed.mask(rows.index == 2)), "orders, row 3: .* is no time"),
        ("activity", lambda rows: rows.replace("u-3", "nobody"), "row 4: 'nobody' .* matches no id of users"),
        ("users", lambda rows: rows.drop(columns="signed_up"), "The table users has no column 'signed_up'"),
    ],
)
def test_bad_rows_are_named_with_their_table_and_value(table, change, message, tables):
    with pytest.raises(InputError, match=message):
        imported(schema_of(tables | {table: change(tables[table])}))


def test_seconds_beside_milliseconds_are_refused(tables):
    for name, column in (("users", "signed_up"), ("orders", "placed"), ("reviews", "posted")):
        tables[name][column] = tables[name][column].astype("datetime64[s]").astype(np.int64)
    tables["reviews"]["posted"] *= 1000
    with pytest.raises(InputError, match=r"reviews, row 1: \d+ .* another unit than the times in users.signed_up"):
        imported(schema_of(tables, None))


@pytest.mark.parametrize(
    ("tables_", "message"),
    [
        ({"stores": {"file": "stores.csv", "id": "id"}}, "No key leads from the examples to stores"),
        ({"notes": {"file": "n.csv", "foreign_keys": {"review": "reviews"}}}, "names 'reviews', which has no id"),
        ({"notes": {"file": "n.csv", "keys": {}}}, "table notes: Unknown setting 'keys'"),
        ({"notes": {"id": "id"}}, "table notes has id, but no file"),
    ],
)
def test_a_schema_that_cannot_work_is_refused_before_any_table_is_read(tables_, message, tables):
    schema = schema_of(tables)
    schema["tables"] |= tables_
    with pytest.raises(InputError, match=message):
        imported(schema)


@pytest.mark.parametrize("form", ["csv", "parquet", "sqlite"])
def test_the_draft_finds_ids_keys_and_times_and_imports_to_the_same_graph(form, tables, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables["brands"] = pd.DataFrame({"brand": ["b0", "b1", "b2"]})
    tables["activity"]["split"] = np.where(tables["activity"].as_of < day(200), "train", "test")
    del tables["tastes"]
    with sqlite3.connect("shop.db") as database:
        for name, rows in tables.items():
            {"csv": rows.to_csv, "parquet": rows.to_parquet}.get(form, rows.to_csv)(f"{name}.{form}", index=False)
            rows.to_sql(name, database, index=False)
    status, draft, _ = cli("schema", *(["shop.db"] if form == "sqlite" else [f"{name}.{form}" for name in tables]))
    found = yaml.safe_load(draft)
    assert status == 0
    assert {name: {k: v for k, v in found["tables"][name].items() if k != "file"} for name in KEYS} == KEYS
    assert (found["examples"]["label"], found["examples"]["time"]) == ("active", "as_of")
    (tmp_path / "schema.yaml").write_text(draft)
    assert cli("import", "--schema", "schema.yaml", "--out", "G")[0] == 0
    assert edges_of(GraphStore.open(Location.of("G")), "reviews") == edges_of(imported(schema_of(tables)), "reviews")


def test_the_draft_marks_a_guess_and_keeps_a_users_name_from_becoming_yaml(cli, tmp_path):
    ids = [f"p{k}" for k in range(40)]
    pd.DataFrame({"id": ids, "reply to: #1\nx": ids[1:] + ids[:1]}).to_csv(tmp_path / "posts.csv", index=False)
    _, draft, _ = cli("schema", tmp_path / "posts.csv")
    assert "# unsure: reply to" in draft
    assert list(yaml.safe_load(draft)["tables"]["posts"]["foreign_keys"].values()) == ["posts"]


def test_a_label_of_minus_one_is_a_class_if_the_examples_call_it_categorical(tables):
    tables["tastes"]["taste"] = tables["tastes"].taste.map({"x": -1, "y": 0, "z": 1})
    assert imported(schema_of(tables, "tastes")).info.classes == ["0", "1"]
    assert imported(schema_of(tables, "tastes", categorical="taste")).info.classes == ["-1", "0", "1"]
    with pytest.raises(InputError, match="Write `categorical` there"):
        imported(schema_of(tables, "tastes"), categorical="taste")
