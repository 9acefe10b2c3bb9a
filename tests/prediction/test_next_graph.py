"""The model that predicts on another graph is the model that was scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.storage import MEMORY
from dist_dignn.tasks.registry import task_of
from tests.support.edges import circles, purchases
from tests.support.graphs import cliques, small_data
from tests.support.tables import customers, importer

ROUNDING = 1e-6
EVERY_STAGE = {"encoder": "table", "label_inputs": 0.5, "known_labels": True, "label_propagation": True, "bins": 3}
SMALL = {"hidden": 4, "epochs": 2, "dtype": "float64", "quiet": True}
PAIRS = {"signatures": 64, "epochs": 1}


def with_labels(**columns):
    edges, nodes = customers(60)
    return edges, nodes.drop(columns="label").assign(**{name: make(nodes) for name, make in columns.items()})


def with_graphs():
    edges, nodes = customers(60)
    nodes["graph"] = [f"g{k % 12}" for k in range(60)]
    nodes["label"] = ["odd" if k % 2 else "even" for k in range(60)]
    graph = nodes.set_index("id")["graph"]
    ring = pd.DataFrame({"from": nodes["id"], "to": np.roll(nodes["id"], 12)})
    return pd.concat([ring, edges[graph[edges["from"]].to_numpy() == graph[edges["to"]].to_numpy()]]), nodes


def with_edge_labels():
    edges, nodes = customers(60)
    ends = edges.apply(lambda column: column.str.removeprefix("c-").astype(int))
    edges = edges[ends["from"] < ends["to"]].drop_duplicates()
    return edges.assign(fraud=np.arange(len(edges)) % 3 == 0), nodes.drop(columns="label")


def friends():
    """So many that the top ten are chosen among candidates, and not among all nodes."""
    edges = circles(360)[:700]
    return edges, pd.DataFrame({"id": [f"p-{k}" for k in range(360)]})


def shop():
    bought, items = purchases(20, 30)
    return bought[["user", "item"]], items


TASKS = {
    "classes": (lambda: customers(60), {"label": "label"}, EVERY_STAGE),
    "multilabel": (
        lambda: with_labels(old=lambda nodes: nodes.age > 40, far=lambda nodes: nodes.city == "Lima"),
        {"label": ["old", "far"], "include": ["age", "city"]},
        EVERY_STAGE | {"linear_path": 0.5},
    ),
    "regression": (
        lambda: with_labels(spend=lambda nodes: nodes.age % 7),
        {"label": "spend"},
        EVERY_STAGE | {"linear_path": 0.5},
    ),
    "graphs": (with_graphs, {"label": "label", "graph_id": "graph"}, {"linear_path": 0.5}),
    "links": (friends, {}, PAIRS | {"task": "link"}),
    "links of two types": (shop, {"id": "item", "bipartite": True}, PAIRS | {"task": "link", "encoder": "table"}),
    "edges": (with_edge_labels, {"edge_label": "fraud"}, PAIRS | {"task": "edge", "linear_path": 0.5}),
}
"""What makes the tables, the options of the import, and the settings."""


class Trained:
    def __init__(self, task, folder):
        make, self.options, own = TASKS[task]
        self.edges, self.nodes = make()
        self._import = importer(folder)
        self.graph = self.imported(self.edges, self.nodes)
        self.result = dist_dignn.train(self.graph.path, **SMALL | own)
        self.model = dist_dignn.load(self.result.out)
        self.query = {"top_k": 5} if own.get("task") == "link" else {}
        self.expected = self.predict(None)

    def imported(self, edges, nodes, **changes):
        options = {key: value for key, value in (self.options | changes).items() if value is not None}
        return self._import(edges, nodes, **options)

    def predict(self, graph):
        """The numbers of each row, in an order that does not follow the graph's."""
        table = self.model.predict(graph and graph.path, **self.query).to_pandas()
        keys = [name for name in ("id", "source", "target") if name in table]
        return table.set_index(keys).sort_index().select_dtypes("float")

    def assert_unchanged(self, graph):
        found = self.predict(graph).reindex(self.expected.index)
        assert self.expected.std().max() > 100 * ROUNDING
        np.testing.assert_allclose(found, self.expected, rtol=ROUNDING, atol=ROUNDING)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runs = {}

    def of_task(task):
        if task not in runs:
            runs[task] = Trained(task, tmp_path_factory.mktemp("tables"))
        return runs[task]

    return of_task


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**31), isolated=st.integers(0, 40))
def test_neither_the_order_of_rows_nor_an_isolated_node_changes_a_prediction(task, trained, seed, isolated):
    run = trained(task)
    nodes = run.nodes
    if task != "graphs":
        added = nodes.sample(isolated, replace=True, random_state=seed)
        column = nodes.columns[0]
        added[column] = np.arange(1000, 1000 + isolated).astype(str if column == "id" else int)
        nodes = pd.concat([nodes, added])
    edges, nodes = (table.sample(frac=1, random_state=seed) for table in (run.edges, nodes))
    graph = run.imported(edges, nodes)
    if not run.query:
        run.assert_unchanged(graph)
        return
    pairs = run.expected.index.to_frame(index=False).rename(columns=dict(zip(("source", "target"), edges, strict=True)))
    scores = run.model.predict(graph.path, pairs=pairs)["score"]
    is_joined = pairs.iloc[:, 0].isin(edges.to_numpy().ravel()).to_numpy()  # The others get the popular list.
    np.testing.assert_allclose(np.array(scores)[is_joined], run.expected["score"][is_joined], rtol=0, atol=1e-5)
    if not isolated:  # A new node may enter a list.
        assert run.predict(graph).index.equals(run.expected.index)


@pytest.mark.parametrize("task", ["classes", "multilabel", "regression"])
def test_a_graph_without_labels_gets_those_of_training(task, trained):
    run = trained(task)
    run.assert_unchanged(run.imported(run.edges, run.nodes.drop(columns=run.options["label"]), label=None))


def test_edges_without_labels_get_those_of_training(trained):
    run = trained("edges")
    run.assert_unchanged(run.imported(run.edges.drop(columns="fraud"), run.nodes, edge_label=None))


def test_the_held_out_labels_are_not_read_but_those_that_a_split_marks_for_training_are(trained):
    run = trained("classes")
    held_out = run.model.predict().to_pandas()["split"] != "train"
    flipped = run.nodes.assign(label=run.nodes["label"].mask(held_out, "left"))
    run.assert_unchanged(run.imported(run.edges, flipped))
    with pytest.raises(AssertionError):
        run.assert_unchanged(run.imported(run.edges, flipped.assign(split="train"), split="split"))


def test_scores_leave_out_what_was_read_or_trained_on_and_count_the_rest(trained):
    run = trained("classes")
    more_edges, more_nodes = customers(25, seed=1, first=60)
    graph = run.imported(pd.concat([run.edges, more_edges]), pd.concat([more_nodes, run.nodes]))
    scores = run.model.score(graph.path)
    assert (scores["all_examples"], scores["new_examples"]) == (25 + run.graph.info.splits[0].test, 25)
    right = run.model.predict(graph.path).to_pandas()["prediction"][:25] == more_nodes["label"]
    assert scores["new_accuracy"] == right.mean()
    shuffled = run.model.score(run.imported(run.edges, run.nodes[::-1]).path)
    assert shuffled["all_accuracy"] == run.result.test
    assert "new_examples" not in shuffled


def test_no_pair_that_trained_or_validated_is_scored(trained):
    run = trained("edges")
    scores = run.model.score(run.imported(run.edges[::-1], run.nodes[::-1]).path)
    assert (
        scores["test_examples"]
        == (pd.read_parquet(f"{run.result.out}/model/predictions.parquet").split == "test").sum()
    )
    assert scores["test_roc_auc"] == pytest.approx(run.result.test)
    assert "val_examples" not in scores


def test_a_threshold_flags_the_same_nodes_after_one_is_added(trained):
    run = trained("classes")
    graph = run.imported(run.edges, pd.concat([run.nodes, run.nodes[:1].assign(id="newcomer", label=None)]))
    before, after = (run.model.predict(each, recall=0.5)["flagged"].to_pylist() for each in (None, graph.path))
    assert after[:-1] == before
    assert 0 < sum(before) < len(before)


def test_another_graph_is_evaluated_in_chunks_as_it_is_whole(trained):
    run = trained("classes")
    graph = run.imported(run.edges[10:], run.nodes).path
    whole, chunked = (run.model.predict(graph, eval_memory=memory)["probability_left"] for memory in (1024, 0.002))
    np.testing.assert_allclose(chunked, whole, rtol=0, atol=1e-12)


def test_predicting_on_one_worker_writes_no_file(trained, private_home):
    run = trained("classes")
    graph = run.imported(run.edges, run.nodes.assign(age=run.nodes.age + 1))
    folders = private_home, Path(graph.path)
    before = [sorted(folder.rglob("*")) for folder in folders]
    run.predict(graph)
    assert [sorted(folder.rglob("*")) for folder in folders] == before
    assert not MEMORY.children()


def test_appended_nodes_of_a_data_object_are_known_by_their_neighbors_embeddings():
    this_month, next_month = cliques(300), cliques(340)
    this_month.x[:, 0] = next_month.x[:300, 0] = torch.arange(300) / 1e4
    model = dist_dignn.load(dist_dignn.train(this_month, encoder="table", hidden=8, epochs=10, quiet=True).out)
    scores = model.score(next_month)
    assert (scores["new_examples"], scores["new_accuracy"]) == (40, 1)


def test_an_unrelated_data_object_gets_neither_embeddings_nor_labels_by_its_numbers():
    graph = small_data()
    unrelated = Data(x=graph.x.flip(0), edge_index=graph.edge_index)
    model = dist_dignn.load(dist_dignn.train(graph, encoder="linkx", **SMALL).out)
    with pytest.raises(dist_dignn.DistDignnError, match="has none of those nodes"):
        model.predict(unrelated)


def test_a_channel_that_was_constant_in_training_does_not_blow_up_on_a_new_node(make_job):
    job = make_job(small_data(), model="dignn", encoder="mlp", epochs=1)
    task = task_of(job.partition.info.graph)
    batch = task.load(job, Group(), torch.device("cpu")).whole
    network = task.build(job.config, batch.ids).network.eval().requires_grad_(False)
    network.embed.weight[:, 0] = torch.eye(24)[0]
    network.embed.bias[0] = -batch.features[:, 0].max() - 0.1
    trained = network(batch)
    for norm in network.norms():
        norm.frozen = True
    torch.testing.assert_close(network(batch), trained, rtol=0, atol=1e-4)
    features = batch.features.clone()
    features[0, 0] = features[:, 0].max() + 1
    assert network(replace(batch, features=features)).abs().max() < 2 * trained.abs().max()
