"""Sets of graphs: a label for each graph, or labels for the nodes of graphs that training never sees."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.graph.sources import open_graph
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import shapes, tissue, whole

SMALL = {"hidden": 16, "quiet": True}
NODES = 400


def write_ppi(root, parts):
    (raw := root / "PPI/raw").mkdir(parents=True)
    for part, graphs in parts.items():
        edges = np.hstack([graph.edge_index.numpy() + NODES * k for k, graph in enumerate(graphs)])
        links = [{"source": source, "target": target} for source, target in edges.T.tolist()]
        (raw / f"{part}_graph.json").write_text(
            json.dumps({"nodes": [{"id": k} for k in range(NODES * len(graphs))], "links": links})
        )
        np.save(raw / f"{part}_feats.npy", np.vstack([graph.x for graph in graphs]))
        np.save(raw / f"{part}_labels.npy", np.vstack([graph.y for graph in graphs]))
        np.save(raw / f"{part}_graph_id.npy", np.repeat(np.arange(len(graphs)) + 21, NODES))


def test_ten_stratified_folds_test_each_graph_once_and_validate_on_others(cache):
    block = whole(open_graph(shapes(), cache))
    roles, labels = block.roles[block.labels >= 0], block.labels[block.labels >= 0]
    assert roles.shape == (60, 10) and ((roles == TEST).sum(1) == 1).all() and ((roles == VAL).sum(1) == 1).all()
    assert ((roles == TRAIN).sum(0) == 48).all() and (labels @ (roles == TEST) == 3).all()


def test_graphs_are_classified_and_the_papers_figure_stands_beside_ours():
    result = dist_dignn.train(shapes(), splits=2, epochs=30, dropout=0, **SMALL)
    assert result.test_selected.each_fold >= max(result.test_selected.fold_mean, result.test) and result.test > 0.8
    model, others = dist_dignn.load(result.out), shapes(9, seed=1)
    assert (
        model.predict()["id"].to_pylist() == list(range(60)) and model.score()["test_accuracy"] == result.runs[0].test
    )
    assert model.score(others)["all_accuracy"] > 0.8
    expected = model.predict(others, embeddings=True).drop_columns("split")
    for graph in others:
        graph.y = None
    assert model.predict(others, embeddings=True).drop_columns("split") == expected and len(expected) == 9
    with pytest.raises(InputError, match="Give a set of graphs"):
        model.predict(others[0])


def test_tables_with_a_graph_id_column_are_a_set_of_graphs(imported):
    def tables(graphs, labelled=True):
        nodes = [
            (f"{k}/{n}", f"m{k}", ["ring", "star"][int(g.y)]) for k, g in enumerate(graphs) for n in range(g.num_nodes)
        ]
        nodes = pd.DataFrame(nodes, columns=["id", "molecule", "label"]).sample(frac=1, random_state=0)
        edges = [(f"{k}/{a}", f"{k}/{b}") for k, g in enumerate(graphs) for a, b in g.edge_index.T.tolist()]
        return pd.DataFrame(edges, columns=["from", "to"]), nodes if labelled else nodes.drop(columns="label")

    graph = imported(*tables(shapes()), graph_id="molecule")
    assert (graph.info.graphs, graph.info.graph_level, graph.info.class_sizes) == (60, True, [30, 30])
    model = dist_dignn.load(dist_dignn.train(graph.path, epochs=40, dropout=0, **SMALL).out)
    found = model.predict(imported(*tables(shapes(10, 1), labelled=False), graph_id="molecule").path).to_pandas()
    said = dict(zip(found["id"], found["prediction"], strict=True))
    assert len(found) == 10 and sum(said[f"m{k}"] == ["ring", "star"][k % 2] for k in range(10)) >= 8
    edges, nodes = tables(shapes(4))
    with pytest.raises(InputError, match="joins two graphs"):
        imported(pd.concat([edges, pd.DataFrame({"from": ["0/0"], "to": ["1/0"]})]), nodes, graph_id="molecule")


def test_gind_answers_alike_for_a_graph_and_for_a_set_that_holds_it():
    model = dist_dignn.load(dist_dignn.train(tissue(0, 40), model="gind", iterations=3, epochs=2, **SMALL).out)
    alone, in_a_set = (model.predict(graph)["probability_0"][:40] for graph in (None, [tissue(0, 40), tissue(1, 9)]))
    np.testing.assert_allclose(in_a_set, alone, atol=1e-5)


def test_a_graphs_split_may_stand_on_any_of_its_rows(imported):
    nodes = "id,g,label,part\n1,a,x,\n2,a,,train\n3,b,,test\n4,b,y,\n"
    graph = imported("1,2\n", nodes, graph_id="g", split="part", exclude="g")
    assert graph.block.roles[:, 0].tolist() == [TRAIN, 0, TEST, 0]
    assert task_of(graph.info).ids(graph.store).to_pylist() == list("aabb")


def test_ppis_layout_is_learned_without_a_look_at_the_graphs_held_out(tmp_path):
    parts = {"train": [tissue(seed) for seed in range(8)], "valid": [tissue(8)], "test": [tissue(9)]}
    write_ppi(tmp_path / "a", parts)
    write_ppi(tmp_path / "b", parts | {"test": [tissue(10).apply(lambda x: 9 * x, "x")]})
    result, other = (dist_dignn.train("ppi", data_root=tmp_path / root, epochs=40, dropout=0, **SMALL) for root in "ab")
    assert result.metric == "micro_f1" and result.test > 0.88 and result.test_selected is None
    assert other.val == result.val and other.runs[0].loss == pytest.approx(result.runs[0].loss)
    unseen = [tissue(seed, 300) for seed in (20, 21)]
    assert dist_dignn.load(result.out).score(parts["test"])["all_micro_f1"] == result.test
    # From a node's own features alone, the best micro-F1 is 0.80.
    assert dist_dignn.load(result.out).score(unseen)["all_micro_f1"] > 0.88


@pytest.mark.parametrize(("name", "counts"), [("mutag", (188, 3371, 3721, 7)), ("imdb-b", (1000, 19773, 96531, 65))])
def test_tu_data_sets_have_their_published_sizes(name, counts, data_root, cache):
    info = open_graph(name, cache, str(data_root)).info
    assert (info.graphs, info.nodes, info.edges, info.features) == counts and info.labelled == info.graphs


@pytest.mark.parametrize(
    ("graphs", "settings", "message"),
    [
        ([], {}, "must hold PyG Data objects"),
        ([*shapes(3), Data(edge_index=torch.tensor([[0], [5]]), num_nodes=2)], {}, "An edge of graph 3 names a node"),
        ([*shapes(3), Data(num_nodes=2)], {}, "Graph 3 lacks y"),
        (shapes(), {"model": "linkx"}, "is a set of graphs"),
    ],
)
def test_a_bad_set_is_refused(graphs, settings, message):
    with pytest.raises(InputError, match=message):
        dist_dignn.train(graphs, **settings)
