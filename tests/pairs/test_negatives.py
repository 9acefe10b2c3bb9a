"""Held-out negatives resemble their links, and the scores on new nodes are reported apart."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dist_dignn
from dist_dignn.config import Plan
from dist_dignn.graph.block import TEST, VAL
from dist_dignn.graph.store import SOURCE_SIDE, TARGET_SIDE
from dist_dignn.pairs.links import Links
from dist_dignn.training.result import SplitResult, mean_scores


def random_edges(sources, targets, rows=600):
    random = np.random.default_rng(0)
    ends = {"source": random.integers(sources, size=rows), "target": random.integers(targets, size=rows)}
    return pd.DataFrame(ends).assign(time=range(rows))


def held_out(graph, role):
    """The links and the negatives of one set, as lists of pairs; and the nodes that have a training edge."""
    links = Links(graph.store, graph.info, Plan(matched_negatives=True))
    split = links.split(0)
    pairs, _ = links.held_out(split, 0)
    pairs = pairs[pairs.roles == role]
    ends = np.column_stack([pairs.sources, pairs.targets])
    training = links.edges[split.visible]
    return ends[pairs.labels == 1].tolist(), ends[pairs.labels == 0].tolist(), {*training.sources, *training.targets}


@pytest.mark.parametrize("role", [VAL, TEST])
@pytest.mark.parametrize("time", [None, "time"])
@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_each_link_has_a_negative_whose_ends_are_as_new_as_its_own(kind, time, role, imported):
    options = {} if kind == "undirected" else {kind: True}
    graph = imported(random_edges(500, 500), time=time, **options)
    links, negatives, seen = held_out(graph, role)

    def newness(pairs):
        return Counter((source in seen, target in seen) for source, target in pairs)

    assert len(newness(links)) > 1
    assert newness(negatives) == newness(links)
    assert len(set(map(frozenset, negatives))) == len(negatives)
    edges = graph.store.edges()
    assert not set(map(frozenset, negatives)) & set(map(frozenset, zip(edges.sources, edges.targets, strict=True)))
    if kind == "bipartite":
        assert (graph.store.types()[links + negatives] == [SOURCE_SIDE, TARGET_SIDE]).all()
    if kind != "undirected":
        assert [source for source, _ in negatives] == [source for source, _ in links]


def test_the_only_new_item_is_a_negative_for_other_users(imported):
    old = random_edges(100, 50, rows=540)
    launch = pd.DataFrame({"source": range(30), "target": 50, "time": 1000})
    links, negatives, seen = held_out(imported(pd.concat([old, launch]), bipartite=True, time="time"), TEST)
    assert sum(target not in seen for _, target in links) == 30
    assert sum(target not in seen for _, target in negatives) == 30


def test_new_and_seen_nodes_are_scored_apart(imported, cli, tmp_path):
    edges = random_edges(600, 60)
    graph = imported(edges, bipartite=True, time="time")
    status, printed, _ = cli(
        "train", graph.path, "--task=link", "--epochs=1", "--set=signatures=8", "--out", tmp_path / "R"
    )
    assert status == 0
    assert "new nodes" in printed
    assert "new nodes" in Path(tmp_path / "R/report.html").read_text()

    scores = dist_dignn.train(graph.path, task="link", epochs=1, signatures=8, out=tmp_path / "R", resume=True).scores
    rows = pd.read_parquet(tmp_path / "R/model/predictions.parquet")
    past = edges[edges.time < edges.merge(rows[rows.label == 1], on=["source", "target"]).time.min()]
    rows = rows[rows.split == "test"]
    seen = rows.source.isin(past.source) & rows.target.isin(past.target)
    assert scores["seen_nodes"]["roc_auc"] == pytest.approx(roc_auc_score(rows.label[seen], rows.score[seen]))
    assert scores["new_nodes"]["roc_auc"] == pytest.approx(roc_auc_score(rows.label[~seen], rows.score[~seen]))


def test_a_subset_that_some_split_lacks_has_no_mean():
    scores = [{"model": {"mrr": 0.2}, "new_nodes": {"mrr": 0.1}}, {"model": {"mrr": 0.4}}]
    runs = [SplitResult(split=0, best_epoch=1, val=None, test=None, loss=[], scores=own) for own in scores]
    assert mean_scores(runs) == {"model": {"mrr": pytest.approx(0.3)}}


@pytest.mark.parametrize("time", [None, "time"])
def test_only_the_edges_own_time_splits_them(time, imported):
    edges = random_edges(100, 100).assign(time=lambda rows: rows[["source", "target"]].max(axis=1))
    nodes = pd.DataFrame({"id": range(100), "opened": range(100), "label": np.arange(100) % 2})
    options = {"time": time, "edge_features": ["time"]}
    graphs = [imported(edges, nodes, node_time=node_time, **options) for node_time in (None, "opened")]
    for number in range(2):
        plain, dated = (Links(graph.store, graph.info, Plan()).split(number) for graph in graphs)
        np.testing.assert_array_equal(dated.roles, plain.roles)
