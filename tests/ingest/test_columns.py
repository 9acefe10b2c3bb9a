"""What becomes of each kind of column, label and feature file."""

import datetime
import decimal
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from tests.support.tables import customers

EDGE = "from,to\n0,1\n"


def table(**columns):
    return pd.DataFrame({"id": range(len(next(iter(columns.values())))), **columns})


def test_numbers_are_standardized_and_missing_ones_marked(imported):
    encoding, x = imported(EDGE, table(size=["1", "2", "6", "NA"])).feature("size")
    np.testing.assert_allclose(x[:3, 0], (np.array([1, 2, 6]) - 3) / np.std([1, 2, 6]), rtol=1e-6)
    assert (x[3, 0], x[:, 1].tolist(), encoding.center) == (0, [0, 0, 0, 1], [3])


def test_a_heavy_tail_is_taken_by_its_logarithm_and_rare_values_stay_sparse(imported):
    views, rare = np.r_[np.arange(0, 198, 2), 10**7], np.r_[3, 4, np.zeros(98)]
    graph = imported(EDGE, table(views=views, rare=rare, flag=views % 4 // 2))
    logs = np.log1p(views)
    np.testing.assert_allclose(graph.feature("views")[1][:, 0], (logs - logs.mean()) / logs.std(), atol=1e-6)
    np.testing.assert_allclose(graph.feature("rare")[1][:, 0], rare / 12.5**0.5, atol=1e-6)
    assert graph.feature("flag")[1][:, 0].tolist() == (views % 4 // 2).tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "−2", "(3)", "4-", "1e3", "+.5"], [1234.5, -2, -3, -4, 1000, 0.5]),
        (["1 234,5", "1.234.567", "0,5"], [1234.5, 1234567, 0.5]),
        (["1.234", "2.500", "0.125"], [1.234, 2.5, 0.125]),
        (["$1,200.50", "-$3", "$40"], [1200.5, -3, 40]),
        (["12 kg", "3.5 kg", "-"], [12, 3.5, np.nan]),
        (["5%", "50%", "7.5 %"], [5, 50, 7.5]),
        (["Yes", "no", "YES", ""], [1, 0, 1, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values, imported):
    np.testing.assert_allclose(imported(EDGE, table(x=cells)).numbers("x"), values, rtol=1e-6, atol=0.05)


def test_another_column_can_tell_the_decimal_mark(imported):
    graph = imported(EDGE, "id\tprice\tstock\n0\t0,5\t1.200\n1\t2,25\t3.400\n")
    np.testing.assert_allclose(graph.numbers("stock"), [1200, 3400])


MAY = [datetime.datetime(2024, 5, day, tzinfo=datetime.UTC).timestamp() for day in (3, 20)]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-05-03", "2024-05-20 00:00:00"],
        ["2024-05-03T02:00:00+02:00", "2024-05-20T00:00:00Z"],
        ["2024-05-03 00:00:00 UTC", "2024-05-20 00:00:00 UTC"],
        ["2024/05/03", "2024/05/20"],
        ["03/05/2024", "20/05/2024"],
        ["5/3/24", "5/20/24 12:00 AM"],
        ["03.05.2024", "20.05.2024"],
        ["3 May 2024", "20 May 2024"],
        ["May 3, 2024", "May 20, 2024"],
    ],
)
def test_dates_as_people_write_them(cells, imported):
    np.testing.assert_allclose(imported(EDGE, table(day=cells)).numbers("day"), MAY, rtol=0, atol=1)


def test_a_date_format_settles_day_and_month(imported):
    days = imported(EDGE, table(day=["03/05/2024", "04/05/2024"]), date_format="%d/%m/%Y").numbers("day")
    np.testing.assert_allclose(days, [MAY[0], MAY[0] + 86400], rtol=0, atol=1)


def test_categories_ignore_case_unless_told_not_to(imported, caplog):
    nodes = table(
        color=["red", "Red", "blue", "red", ""], zip=["01234", "1234", "01234", "9", "9"], code=[7, 8, 7, 7, 9]
    )
    graph = imported(EDGE, nodes, categorical="code")
    encoding, x = graph.feature("color")
    assert encoding.values == ["blue", "red"] and x.tolist() == [[0, 1], [0, 1], [1, 0], [0, 1], [0, 0]]
    assert "'Red' is read as 'red'" in caplog.text
    assert graph.feature("zip")[0].values == ["01234", "1234", "9"] and graph.feature("code")[0].values == list("789")
    assert imported(EDGE, nodes, match_case=True).feature("color")[0].values == ["Red", "blue", "red"]


@pytest.mark.parametrize(
    "cells",
    [
        ["a|b", "b", ""],
        ["a; b", "b", ""],
        ['["a", "b"]', '["b"]', "[]"],
        ["['a' 'b']", "['b']", ""],
        ["[a, b]", "[b,b]", "[]"],
    ],
)
def test_lists_become_one_feature_for_each_item(cells, imported):
    encoding, x = imported(EDGE, table(tags=cells)).feature("tags")
    assert encoding.values == ["a", "b"] and x.tolist() == [[1, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize("cells", [["[0.5, 1]", "[1.5, 3]"], ["[0.5 1. ]", "[1.5 3. ]"], ["0.5;1", "1.5;3"]])
def test_lists_of_fractions_are_vectors(cells, imported):
    np.testing.assert_allclose(imported(EDGE, table(v=cells)).numbers("v"), [[0.5, 1], [1.5, 3]], atol=1e-6)


def test_every_parquet_type_is_used_or_named(imported):
    columns = {
        "id": pa.array([0, 1, 2], pa.uint8()),
        "price": [decimal.Decimal("1.50"), None, decimal.Decimal("3.00")],
        "day": [datetime.date(2024, 5, 3), datetime.date(2024, 5, 20), None],
        "seen": pa.array([1, 2, 4], pa.timestamp("ms", "Europe/Oslo")),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "ok": [True, False, None],
        "tags": [["x"], None, ["y", "x"]],
        "words": [[3, 9], [9, 4], [4, 3]],
        "vector": [[0.5, 1.0], None, [1.5, 3.0]],
        "blob": [b"a", b"b", b"a"],
        "nothing": [None] * 3,
    }
    graph = imported(EDGE, pa.table(columns))
    kinds = {encoding.name: encoding.kind for encoding in graph.info.encoding.columns}
    assert list(kinds.values()) == ["number", "date", "date", "category", "flag", "set", "set", "vector"]
    assert graph.facts["left out"] == "blob (of type binary); nothing (empty)"
    np.testing.assert_allclose(graph.numbers("day"), [*MAY, np.nan], rtol=0, atol=1)
    np.testing.assert_allclose(graph.numbers("vector"), [[0.5, 1], [np.nan] * 2, [1.5, 3]], atol=1e-6)


def test_import_says_what_it_left_out_and_why(imported):
    edges, nodes = customers()
    rows = np.arange(len(nodes))
    extra = {"account_id": 7 * rows, "line": rows[::-1], "email": nodes["id"] + "@", "one": 1, "shop_id": rows % 3}
    extra |= {
        "note": [f"note {k % 200}" for k in rows],
        "part": np.array(["train", "test"])[rows % 2],
        "secret": rows % 7,
    }
    graph = imported(edges, nodes.assign(**extra), exclude="secret")
    assert graph.facts["left out"] == (
        "account_id, line, email, note (a second id); one (constant); "
        "part (a split; pass it as --split to use it); secret (excluded)"
    )
    assert (graph.facts["standardized"], graph.facts["categories"]) == ("age", "city (3 values), shop_id (3 values)")
    assert "secret" not in graph.store.columns().column_names


def test_only_a_column_that_gives_the_label_away_is_warned_of(imported, caplog):
    edges, nodes = customers()
    nodes = nodes.sort_values("label")
    left, noise = nodes["label"] == "left", np.random.default_rng(0).random(len(nodes))
    imported(edges, nodes.assign(status=left.map({True: "closed", False: "open"}), refund=left * 5 + noise))
    assert re.findall(r"'(\w+)' gives the label away", caplog.text) == ["status", "refund"]
    caplog.clear()
    imported(edges, nodes.assign(months=nodes["age"] * 12), label="age")
    assert re.findall(r"'(\w+)' gives the label away", caplog.text) == ["months"]


@pytest.mark.parametrize(
    ("labels", "options", "task", "classes", "values"),
    [
        (["TRUE", "false", "TRUE", "True", ""], {}, "classification", ["false", "TRUE"], [1, 0, 1, 1, -1]),
        (["10", "9.0", "NA", "-1"], {"missing": "-1"}, "classification", ["9", "10"], [1, 0, -1, -1]),
        (["-1", "1", "1"], {}, "classification", ["-1", "1"], [0, 1, 1]),
        (["None", "Mild", "N/A"], {}, "classification", ["Mild", "None"], [1, 0, -1]),
        (["OK", "NA", "NG"], {}, "classification", ["NG", "OK"], [1, -1, 0]),
        (["EU", "NA", "AS"], {"categorical": "y"}, "classification", ["AS", "EU", "NA"], [1, 2, 0]),
        (["0.5", "-2", ""], {}, "regression", [], [0.5, -2, np.nan]),
        (["3", "4", "3"], {"task": "regression"}, "regression", [], [3, 4, 3]),
        (["a|b", "b", ""], {}, "multilabel", ["a", "b"], [[1, 1], [0, 1], [-1, -1]]),
        (["[a]", "[]", "[b]"], {}, "multilabel", ["a", "b"], [[1, 0], [0, 0], [0, 1]]),
        (["0", "1", "?", "None"], {}, "classification", ["0", "1"], [0, 1, -1, -1]),
        (["Arts; Law", "Maths"], {}, "classification", ["Arts; Law", "Maths"], [0, 1]),
        (["[]", "[]"], {}, "classification", [], [-1, -1]),
        (["0 3", "3"], {}, "multilabel", ["0", "3"], [[1, 1], [0, 1]]),
        (["a, b", "b"], {}, "multilabel", ["a", "b"], [[1, 1], [0, 1]]),
    ],
)
def test_the_label_sets_the_task(labels, options, task, classes, values, imported):
    graph = imported(EDGE, table(y=labels), label="y", **options)
    assert (graph.info.task, graph.info.classes) == (task, classes)
    np.testing.assert_array_equal(graph.block.labels, values)


def test_several_label_columns_are_a_multi_label_task(imported):
    graph = imported(EDGE, table(a=["1", "0", ""], b=["yes", "yes", ""]), label=["a", "b"])
    assert graph.info.classes == ["a", "b"] and graph.block.labels.tolist() == [[1, 1], [0, 1], [-1, -1]]


def test_splits_are_stratified_and_seeded(imported):
    nodes = table(label=["common"] * 200 + ["rare"] * 5 + [""] * 7)
    first, again, other = (imported(EDGE, nodes, seed=seed).block.roles for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other) and len(np.unique(first, axis=1).T) == 10
    for roles in first.T:
        counts = [np.bincount(part, minlength=4).tolist() for part in np.split(roles, [200, 205])]
        assert counts == [[0, 120, 40, 40], [0, 3, 1, 1], [7, 0, 0, 0]]


def test_a_split_column_is_followed(imported):
    nodes = table(label=["a", "b", "a", "b", ""], part=["Train", "validation", "TEST", "", "test"])
    assert imported(EDGE, nodes, split="part").block.roles.T.tolist() == [[TRAIN, VAL, TEST, UNUSED, UNUSED]]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "2", "about 3", "4"], {}, "nodes.csv, line 4: 'about 3' in column 'x' is not a number"),
        (["1", "2", "inf"], {}, "line 4: 'inf' in column 'x' is not finite"),
        (["0.5", "1.25", "2,5"], {}, "line 4: '2,5' in column 'x' is not a number with the decimal mark '.'"),
        (["950", "1.370", "162.078"], {}, "line 3: '1.370' in column 'x' may have a decimal mark or a thousands"),
        (["5%", "6%", "0.5"], {}, "line 4: '0.5' in column 'x' is not a number"),
        (["01/01/2024", "03/05/2024"], {}, "line 3: '03/05/2024' in column 'x' may have the day or the month first"),
        (["2024-05-03", "2024-05-04", "2024-13-45"], {}, "line 4: '2024-13-45' in column 'x' is not a date"),
        (["[0.5, 1]", "[0.5, 2]", "[0.5]"], {}, "line 4: 1 in column 'x' is the length of a vector, where 2 is"),
        (["train", "tarin"], {"split": "x"}, "line 3: 'tarin' in column 'x' is no split"),
        ([*range(0, 300, 10)] * 3, {"label": "x"}, "may be classes or regression targets"),
        (["a", "b"], {"label": "x", "task": "regression"}, "line 2: 'a' in column 'x' is not a number"),
        (["0,3", "3", "0"], {"label": "x"}, "may be fractions or two classes each"),
        (["a", "b"], {"label": "id"}, "holds the ids"),
    ],
)
def test_a_bad_or_ambiguous_cell_is_named(cells, options, message, imported):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(EDGE, table(x=cells), **options)


MATRIX = np.array([[0, 1, 0, 0, 0], [0, 0, 0, 1, 0], [1, 0, 0, 0, 0]], np.float32)
FORMS = {
    "npy": MATRIX,
    "Fortran npy of booleans": np.asfortranarray(MATRIX > 0),
    "sparse npz": scipy.sparse.coo_matrix(MATRIX),
    "Parquet by row": pa.table({"v": MATRIX.tolist()}),
    "Parquet by id": pa.table({"id": ["c", "a", "b"], "v": MATRIX[[2, 0, 1]].tolist()}),
    "JSON vectors": json.dumps(dict(zip("cab", MATRIX[[2, 0, 1]].astype(int).tolist(), strict=True))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_features_lands_on_its_node(form, imported):
    np.testing.assert_array_equal(imported("from,to\nc,a\n", "id\na\nb\nc\n", FORMS[form]).x, MATRIX)


@pytest.mark.parametrize(
    "features",
    ["user,x\nc,2.5\na,0.5\nb,1.5\n", "c,2.5\na,0.5\nb,1.5\n", pa.table({"x": [2.5, 0.5, 1.5], "key": list("cab")})],
)
def test_a_feature_table_is_joined_on_its_ids_whatever_they_are_called(features, imported):
    for nodes in ("id\na\nb\nc\n", None):
        graph = imported("from,to\nc,a\n", nodes, features)
        assert [graph.ids[row] for row in graph.x[:, 0].argsort()] == ["a", "b", "c"]


def test_the_header_that_pandas_gives_a_matrix_is_no_row(imported):
    graph = imported(EDGE, "id\n0\n1\n", pd.DataFrame([[0.5, 1.5], [2.5, 0.5]]))
    np.testing.assert_allclose([graph.numbers(name) for name in "01"], [[0.5, 2.5], [1.5, 0.5]])


def test_fractions_are_never_ids_and_include_keeps_what_looks_like_one(imported):
    rows = np.arange(30)
    nodes = table(index=rows + 0.5, rank=rows + 1, train_mask=rows % 2 == 0)
    assert imported(EDGE, nodes).facts["standardized"] == "index"
    assert imported(EDGE, nodes, include=["rank"]).facts["standardized"] == "index, rank"
    assert "train_mask (a split's mask" in imported(EDGE, nodes).facts["left out"]


def test_json_lists_are_feature_ids(imported, caplog):
    graph = imported("from,to\n5,6\n", "id\n7\n5\n6\n", '{"5": [30, 4, 30], "6": [4]}')
    assert graph.info.encoding.columns[0].values == ["4", "30"] and graph.x.tolist() == [[0, 0], [1, 1], [1, 0]]
    assert "has no entry for 1 nodes" in caplog.text


def test_a_matrix_beside_shuffled_integer_ids_needs_its_order_named(imported):
    nodes = "id\n2\n0\n1\n"
    with pytest.raises(InputError, match="Pass --feature-rows table or --feature-rows ids"):
        imported(EDGE, nodes, MATRIX)
    np.testing.assert_array_equal(imported(EDGE, nodes, MATRIX, feature_rows="table").x, MATRIX)
    np.testing.assert_array_equal(imported(EDGE, nodes, MATRIX, feature_rows="ids").x, MATRIX[[2, 0, 1]])
    np.testing.assert_array_equal(imported("1,0\n", None, MATRIX).x, MATRIX)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (MATRIX[:1], "features.npy has 1 rows, but nodes.csv lists 2 nodes"),
        (np.array([[{}], [{}]], object), "Cannot read features.npy"),
        (np.array([[1], [np.inf]]), "features.npy, row 1 (from 0): [inf] in column '--features' is not finite"),
        (scipy.sparse.csr_array([[0], [np.nan]]), "features.npz, row 1 (from 0): nan is not finite"),
        ('{"0": [1], "0": [2]}', "node '0' is listed twice"),
        ('{"0": [1],\n "1": [2}', "line 2, column 9"),
        ('{"0": [1], "1": 5}', "key '1': 5 is not a list"),
        ('{"0": [1], "9": [2]}', "key '9': node '9' is not in nodes.csv"),
    ],
)
def test_bad_features_are_named(features, message, imported):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(EDGE, "id\n0\n1\n", features)
