"""From two tables with a rare class to a daily list."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.graph.describe import describe
from tests.support.fraud import bank
from tests.support.graphs import small_data
from tests.support.processes import REPOSITORY
from tests.support.tables import customers, importer
from tests.support.tracking import client

OPTIONS = {"id": "account", "label": "status", "directed": True, "edge_features": ["amount", "type"]}
OLD = 1500


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    imported = importer(tmp_path_factory.mktemp("fraud"))
    every, later, rings = bank(OLD, share=0.07, ring_payments=5, new=500)
    accounts = later[:OLD]
    transactions = every[every.payer.isin(accounts.account) & every.payee.isin(accounts.account)]
    graph = imported(transactions, accounts, **OPTIONS)
    result = dist_dignn.train(graph.path, epochs=80, quiet=True)
    return SimpleNamespace(**locals(), model=dist_dignn.load(result.out), true=(later.status == "fraud").to_numpy())


def test_a_rare_class_is_selected_on_pr_auc_and_stands_beside_the_trivial_answer(fraud):
    result, rate = fraud.result, fraud.true[:OLD].mean()
    assert result.metric == "pr_auc" and result.test == result.scores["model"]["pr_auc"] > 0.8
    trivial = result.scores["trivial"]
    assert [trivial["pr_auc"], trivial["accuracy"], trivial["roc_auc"]] == pytest.approx(
        [rate, 1 - rate, 0.5], abs=0.005
    )
    scores, logged = fraud.model.score(), client().get_run(result.mlflow_run_id).data.metrics
    for name, score in result.scores["model"].items():
        assert logged[f"test_{name}"] == score == pytest.approx(scores[f"test_{name}"])
    page = (Path(result.out) / "report.html").read_text()
    assert all(f'id="{name}"' in page for name in ("confusion", "precision-recall", "reliability"))


def test_a_model_that_is_no_better_than_the_majority_gets_a_warning(capsys):
    y = (torch.arange(120) % 5 == 0).long()
    dist_dignn.train(small_data(y=y, x=torch.ones(120, 3), edges=0), epochs=20, encoder="mlp", quiet=True)
    assert "is about what one answer for all gets" in capsys.readouterr().err


def test_homophily_stands_beside_its_chance_level(imported):
    graph = imported("a,b\n1,2\n1,3\n1,4\n", "id,label\n1,x\n2,x\n3,x\n4,y\n")
    assert describe(graph.store)["homophily"] == f"0.667 of the edges between labelled nodes ({26 / 36:.3f} by chance)"


@pytest.mark.parametrize("weights", ["none", "balanced"])
def test_probabilities_have_the_true_rate_also_after_class_weights(weights, fraud):
    result = dist_dignn.train(fraud.graph.path, epochs=15, class_weights=weights, quiet=True)
    found = dist_dignn.load(result.out).predict().to_pandas().assign(true=fraud.true[:OLD]).query("split == 'val'")
    assert found.probability_fraud.mean() == pytest.approx(found.true.mean(), rel=0.05)
    assert ((found.prediction == "fraud") == (found.probability_fraud > 0.5)).all() == (weights == "none")


def test_each_rule_flags_what_it_says(fraud):
    def flagged(**rule):
        found = fraud.model.predict(**rule).to_pandas().assign(true=fraud.true[:OLD])
        assert (found.flagged == (found.prediction == "fraud")).all()
        assert found.probability_fraud[found.flagged].min() > found.probability_fraud[~found.flagged].max()
        return found

    found = flagged(threshold=0.3)
    assert (found.flagged == (found.probability_fraud >= 0.3)).all() and flagged(flag=7).flagged.sum() == 7
    found = flagged(precision=0.8).query("split == 'val'")
    assert found.true[found.flagged].mean() >= 0.8 and found.flagged[found.true].mean() > 0.5
    found = flagged(recall=0.5).query("split == 'val'")
    assert 0.5 <= found.flagged[found.true].mean() < 0.75


def test_the_scores_say_what_a_threshold_delivers_in_the_file(fraud, tmp_path):
    scores = fraud.model.write(tmp_path / "list.csv", threshold=0.1)
    found = pd.read_csv(tmp_path / "list.csv").assign(true=fraud.true[:OLD]).query("split == 'test'")
    assert scores["test_flagged_precision"] == pytest.approx(found.true[found.flagged].mean())
    assert scores["test_flagged_recall"] == pytest.approx(found.flagged[found.true].mean())


def test_a_misplaced_or_misspelled_option_is_named(fraud):
    with pytest.raises(InputError, match="'precision' is an option of predict and write only"):
        fraud.model.score(precision=0.8)
    with pytest.raises(InputError, match="Did you mean 'precision'"):
        fraud.model.predict(precission=0.8)


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"precision": 80}, "at most 1, such as 0.8"),
        ({"flag": 0}, "whole number from 1"),
        ({"flag": 5, "recall": 0.5}, "Give one of"),
        ({"flag": 5, "class_name": "froud"}, "no class of the model.*fraud"),
    ],
)
def test_a_bad_rule_is_refused(rule, said, fraud):
    with pytest.raises(InputError, match=said):
        fraud.model.predict(**rule)


def test_tomorrows_graph_lends_its_old_labels_and_is_scored_on_the_new_ones_alone(fraud):
    def tomorrow(status):
        return fraud.imported(fraud.every, fraud.later.assign(status=status), **OPTIONS).path

    status, old = fraud.later.status, fraud.later.index < OLD
    found = fraud.model.predict(tomorrow(status))["probability_fraud"].to_numpy()[OLD:]
    scores = fraud.model.score(tomorrow(status))
    assert {key.partition("_")[0] for key in scores} == {"all", "new"} and scores["new_examples"] == 500
    assert scores["new_pr_auc"] == pytest.approx(average_precision_score(fraud.true[OLD:], found))
    assert scores["new_pr_auc"] > fraud.result.test - 0.1
    blind = fraud.model.predict(tomorrow(status.where(old)), unlabelled=True)
    np.testing.assert_array_equal(blind["probability_fraud"], found)
    remembered = fraud.model.score(tomorrow(status.where(~old)))
    assert remembered["new_pr_auc"] == pytest.approx(scores["new_pr_auc"])
    cleared = fraud.model.score(tomorrow(status.where(~old, status.mode()[0])))
    assert cleared["new_pr_auc"] < scores["new_pr_auc"] - 0.1


def test_a_model_with_label_inputs_scores_a_graph_of_other_nodes(imported):
    result = dist_dignn.train(imported(*customers()).path, label_inputs=0.5, epochs=20, inductive=True, quiet=True)
    scores = dist_dignn.load(result.out).score(imported(*customers(seed=1, first=1000)).path)
    assert scores["new_accuracy"] > 0.8 and "train_accuracy" not in scores
    assert scores["all_examples"] == scores["new_examples"] < 300 / 2, "Its training nodes are read, and not scored."


@pytest.mark.parametrize("case", [{"time": "date"}, {"edge_features": [], "exclude": ["age", "balance", "country"]}])
def test_edges_from_after_a_splits_date_do_not_reach_it(case, imported):
    options = OPTIONS | {"node_time": "opened"} | case
    (transactions, accounts, _), extra = bank(300, share=0.2), bank(300, seed=1)[0]
    graph = imported(transactions, accounts, **options)
    roles = graph.block.roles[:, 0]
    assert (np.diff(roles) >= 0).all() and np.bincount(roles)[1:] / 300 == pytest.approx([0.6, 0.2, 0.2], abs=0.02)

    def curves(role):
        late = extra[extra.payer.isin(accounts.account[roles == role])].assign(
            date=accounts.opened[roles == role].max()
        )
        late = late[late.payee.isin(accounts.account[roles <= role])]
        path = imported(pd.concat([transactions, late]), accounts, **options).path
        result = dist_dignn.train(path, model="dignn-tabular", epochs=3, metric="roc_auc", dtype="float64", quiet=True)
        assert dist_dignn.load(result.out).score()["test_roc_auc"] == pytest.approx(result.test)
        epochs = pd.read_json(f"{result.out}/metrics.jsonl", lines=True)
        return epochs.loss.tolist(), epochs.val_loss.tolist()

    plain, in_training, in_validation, in_test = map(curves, range(4))
    assert in_training[0] != pytest.approx(plain[0], abs=1e-9)
    assert in_validation[0] == pytest.approx(plain[0], abs=1e-9) and in_validation[1] != pytest.approx(
        plain[1], abs=1e-9
    )
    assert in_test[1] == pytest.approx(plain[1], abs=1e-9)


def test_a_rings_members_are_the_causes_for_one_of_them_and_the_columns_for_a_marked_account(fraud):
    found = fraud.model.predict(threshold=0.5).to_pandas().assign(ring=fraud.rings[:OLD], true=fraud.true[:OLD])
    tested, rings = found.query("split == 'test' and flagged and true"), found.set_index("id").ring
    ringed, marked = tested[tested.ring >= 0].iloc[0], tested[tested.ring < 0].iloc[0]
    causes = fraud.model.explain(ringed.id).to_pandas()
    assert (rings[causes.id[:2]] == ringed.ring).all()
    # A ring's payments come on top of its members' ordinary ones.
    assert set(causes.query("kind == 'column'").cause[:2]) == {"(known labels)", "(number), of edges"}
    causes = fraud.model.explain(marked.id).to_pandas()
    assert set(causes.query("kind == 'column'").cause[:2]) == {"amount, of edges", "type, of edges"}
    wires = fraud.transactions.query("payer == @marked.id and type == 'wire'")
    assert causes.id[0] in set(wires.payee) and set(causes.query("kind == 'edge'").iloc[0][["id", "to"]]) == {
        marked.id,
        causes.id[0],
    }


def test_the_pyfunc_takes_the_users_id_column_and_refuses_features(fraud):
    model = mlflow.pyfunc.load_model(f"{fraud.result.out}/model")
    assert model.predict(fraud.accounts[["status", "account"]][5:7]).id.tolist() == ["a-5", "a-6"]
    with pytest.raises(ValueError, match=r"cannot use new values of \['age'\]"):
        model.predict(fraud.accounts[["age", "account"]][5:7].astype({"age": float}))


def test_the_manuals_commands_run(fraud, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = fraud.later.assign(status=fraud.later.status.where(fraud.later.index < OLD))
    tables = {"transactions": fraud.transactions, "accounts": fraud.accounts}
    for name, table in (tables | {"today-transactions": fraud.every, "today-accounts": today}).items():
        table.to_csv(f"{name}.csv", index=False)
    for line in (
        "".join((REPOSITORY / "docs/decisions.md").read_text().split("```")[1::2]).replace("\\\n", "").split("\n")
    ):
        if words := shlex.split(line)[1:]:
            status, _, error = cli(*words, *["--epochs=50" if "G" in words else "--epochs=2"] * (words[0] == "train"))
            assert status == 0, error
    listed = pd.read_csv("list.csv")
    assert json.loads(Path("R/run.json").read_text())["config"]["model"] == "dignn-tabular"
    assert listed.id.tolist() == today.account[OLD:].tolist() and fraud.true[OLD:][listed.flagged].mean() > 0.6
    assert "a-17 is fraud with a probability" in Path("why.html").read_text()
