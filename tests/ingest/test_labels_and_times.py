"""What would spoil a score without being noticed: a label of −1, a leaking column, and times in two units."""

import numpy as np
import pandas as pd
import pytest

from dist_dignn.errors import InputError
from dist_dignn.graph.labels import labels_from_array
from dist_dignn.ingest.encode.labels import Labels

EDGE = "from,to\n0,1\n"
NODE = np.arange(60)


@pytest.mark.parametrize(
    ("labels", "classes", "values"),
    [([-1, 0, 1, 2], ["0", "1", "2"], [-1, 0, 1, 2]), ([1, -1, 1], ["-1", "1"], [1, 0, 1])],
)
def test_minus_one_means_the_same_in_a_table_and_in_a_data_object(labels, classes, values, imported):
    graph = imported(EDGE, pd.DataFrame({"id": range(len(labels)), "label": labels}))
    assert (graph.block.labels.tolist(), graph.info.classes) == (values, classes)
    _, found, named = labels_from_array(np.array(labels), None)
    assert (found.tolist(), named) == (values, classes)


def test_minus_one_is_an_unlabelled_edge_unless_the_column_is_categorical(imported):
    edges = "from,to,y\n0,1,-1\n1,2,0\n2,3,1\n"
    assert imported(edges, edge_label="y").store.edges().labels.tolist() == [-1, 0, 1]
    assert imported(edges, edge_label="y", categorical="y").info.edge_table.classes == ["-1", "0", "1"]


@pytest.mark.parametrize("written", ["−1", "(1)", "-1.0"])
def test_minus_one_as_a_spreadsheet_writes_it(written, imported):
    assert imported(EDGE, f"id,label\n0,1\n1,{written}\n2,0\n").labels == ["1", None, "0"]


def test_minus_one_is_a_gap_among_several_labels(imported):
    assert imported(EDGE, "id,a,b\n0,1,-1\n1,0,1\n", label=["a", "b"]).block.labels.tolist() == [[1, -1], [0, 1]]


@pytest.mark.parametrize(("known", "values"), [(["0", "1"], [-1, 1]), (["-1", "0", "1"], [0, 2])])
def test_in_another_graph_minus_one_is_a_class_only_if_the_model_has_it(known, values):
    labels = Labels("classification", np.array([0, 1]), ["-1", "1"]).with_classes_of(known, match_case=False)
    assert (labels.values.tolist(), labels.classes) == (values, known)


def test_a_column_that_gives_the_label_away_is_a_feature_only_if_included(imported):
    noise = np.random.default_rng(0).random(60)
    nodes = pd.DataFrame({"id": NODE, "label": NODE % 2, "age": noise, "refund": NODE % 2 * 5 + noise})
    graph = imported(EDGE, nodes)
    assert [column.name for column in graph.info.encoding.columns] == ["age"]
    assert graph.facts["left out"] == "refund (gives the label away)"
    assert "refund" in graph.store.columns().column_names  # An earlier model may need it.
    assert imported(EDGE, nodes, include=["refund"]).facts["standardized"] == "age, refund"


OPENED = 1_700_000_000 + 86_400 * NODE


def timed(imported, node_times, edge_times):
    nodes = pd.DataFrame({"id": NODE, "opened": node_times, "label": NODE % 2})
    edges = pd.DataFrame({"from": NODE, "to": NODE // 2, "at": edge_times})
    return imported(edges, nodes, time="at", node_time="opened")


@pytest.mark.parametrize(
    ("node_times", "edge_times"),
    [
        (OPENED, OPENED * 1000),
        (OPENED * 1000, OPENED),
        (OPENED // 86_400, OPENED // 3600),
        (OPENED // 3600, OPENED // 86_400),
        (NODE, NODE * 1000),
    ],
    ids=["edges in milliseconds", "nodes in milliseconds", "edges in hours", "nodes in hours", "both from 0"],
)
def test_times_in_two_units_are_refused(node_times, edge_times, imported):
    with pytest.raises(InputError, match=r"times in 'at' run from .* but the nodes' in 'opened' .* the same unit"):
        timed(imported, node_times, edge_times)


def test_two_units_in_one_column_are_refused(imported):
    with pytest.raises(InputError, match="line 52: '1704320000000' in column 'at' is in another unit"):
        timed(imported, OPENED, np.where(NODE < 50, OPENED, OPENED * 1000))


def test_times_in_one_unit_are_kept(imported):
    assert timed(imported, OPENED, OPENED + 5).store.edges().times.tolist() == (OPENED + 5).tolist()
