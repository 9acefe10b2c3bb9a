"""In a bipartite graph, user 5 is not item 5 in any output."""

import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import dist_dignn
from tests.support.tables import importer

OPTIONS = {"bipartite": True, "id": "user", "source": "user", "target": "item"}


def shop(users):
    """The items are 1 to 60. Users above 35 have no label."""
    random = np.random.default_rng(0)
    bought = pd.DataFrame({"user": np.arange(300) % users + 1, "item": random.permutation(300) % 60 + 1})
    people = pd.DataFrame({"user": np.arange(users) + 1, "age": random.integers(18, 70, users)})
    return bought, people.assign(label=np.where(people.user > 35, "", np.where(people.user % 2, "stays", "leaves")))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return importer(tmp_path_factory.mktemp("shop"))(*shop(40), **OPTIONS)


@pytest.fixture(scope="module")
def run(graph):
    return dist_dignn.train(graph.path, model="dignn", hidden=8, epochs=2, quiet=True).out


def nodes_of(table):
    return list(zip(table["type"].to_pylist(), table["id"].to_pylist(), strict=True))


def test_every_row_ends_in_its_type(run):
    model = dist_dignn.load(run)
    every = [("user", k) for k in range(1, 41)] + [("item", k) for k in range(1, 61)]
    table = model.predict(embeddings=True)
    assert table.column_names[-3:] == ["split", "embedding", "type"]
    assert nodes_of(table) == every
    assert nodes_of(model.predict(node_type="item")) == every[40:]
    assert nodes_of(model.geometry()[1]) == every


def test_only_the_labelled_type_is_flagged(run):
    model = dist_dignn.load(run)
    table = model.predict(unlabelled=True, flag=3)
    assert table.column_names[-2:] == ["flagged", "type"]
    assert nodes_of(table) == [("user", k) for k in range(36, 41)]
    assert sum(table["flagged"].to_pylist()) == 3
    assert set(model.predict(threshold=0.01)["type"].to_pylist()) == {"user"}


def test_the_labelled_type_is_known_on_a_graph_without_labels_whose_ends_are_swapped(run, imported):
    bought, people = shop(45)
    other = imported(bought, people.drop(columns="label"), **OPTIONS | {"source": "item", "target": "user"})
    assert nodes_of(dist_dignn.load(run).predict(other.path, unlabelled=True)) == [("user", k) for k in range(1, 46)]


def test_the_labelled_type_does_not_depend_on_the_stored_predictions(run, graph, tmp_path):
    file = shutil.copytree(f"{run}/model", tmp_path / "model") / "predictions.parquet"
    pd.read_parquet(file).drop(columns="type").to_parquet(file)
    model = dist_dignn.load(file.parent)
    table = model.predict(graph.path, unlabelled=True)
    assert table == model.predict(graph.path, unlabelled=True, node_type="user")
    assert nodes_of(table) == [("user", k) for k in range(36, 41)]


def test_a_new_user_is_new_though_an_old_item_has_its_id(run, imported):
    bought, people = shop(45)
    people["label"] = np.where(people.user > 40, "leaves", people.label)
    other = imported(bought, people, **OPTIONS).path
    model = dist_dignn.load(run)
    predicted = model.predict(other).to_pandas().query("type == 'user' and id > 40").prediction
    assert model.score(other)["new_accuracy"] == pytest.approx((predicted == "leaves").mean())


@pytest.mark.parametrize(("options", "kind"), [([], "user"), (["--type", "item"], "item")])
def test_explain_takes_the_labelled_type_or_the_named_one(options, kind, run, cli, tmp_path):
    status, _, said = cli("explain", run, "--id", 5, "--out", tmp_path / "why.csv", *options)
    row = dist_dignn.load(run).predict(node_type=kind).to_pylist()[4]
    probability = max(row["probability_stays"], row["probability_leaves"])
    assert status == 0
    assert f"{kind} 5 is {row['prediction']} with a probability of {probability:.4f}" in said
    causes = pd.read_csv(tmp_path / "why.csv")
    assert causes.columns[-1] == "type"
    named = causes.query("kind != 'column'")
    assert named.cause.str.split().str[0].tolist() == named.type.tolist()
    assert named.query("kind == 'edge' and hops == 1").cause.str.contains(rf"{kind} 5\b").mean() == 1


def test_the_pyfunc_tells_the_types_apart(run):
    pyfunc = mlflow.pyfunc.load_model(f"{run}/model")
    expected = dist_dignn.load(run).predict().to_pandas()
    asked = pd.DataFrame({"id": [5, 5], "type": ["item", "user"]})
    assert pyfunc.predict(asked).equals(expected.take([44, 4]).reset_index(drop=True))
    assert pyfunc.predict([5, 35]).type.tolist() == ["user", "user"]
    assert pyfunc.predict({"item_id": [5]}).type.tolist() == ["item"]
    with pytest.raises(ValueError, match="'50' of the type 'user' is not in the model's graph"):
        pyfunc.predict([50])
    with pytest.raises(ValueError, match="'movie' is no node type"):
        pyfunc.predict({"id": [5], "type": ["movie"]})
    assert pyfunc.predict({"id": [5], "node_type": ["item"]}).type.tolist() == ["item"]
    with pytest.raises(ValueError, match="'type' has another type than 'user'"):
        pyfunc.predict({"user": [5], "type": ["item"]})
    for column in ("items", "product_id", "price"):
        with pytest.raises(ValueError, match=r"share ids\. Add the column 'type'"):
            pyfunc.predict({column: [5]})


def test_lists_of_links_name_the_type_of_their_source_and_can_be_scored_again(graph, cli, tmp_path):
    run = dist_dignn.train(graph.path, task="link", signatures=16, hidden=8, epochs=1, quiet=True).out
    out = tmp_path / "top.csv"
    for kind, count in (("user", 40), ("item", 60)):  # The second list replaces the first.
        assert cli("predict", run, "--top-k", 1, "--type", kind, "--out", out)[0] == 0
        top = pd.read_csv(out)
        assert top.columns.tolist() == ["source", "target", "rank", "score", "popular", "type"]
        assert top.type.tolist() == [kind] * count
    again = dist_dignn.load(run).predict(pairs=out).to_pandas()
    pd.testing.assert_frame_equal(again, top.drop(columns=["rank", "popular"]), check_dtype=False, atol=1e-5)
