"""Requests to a pyfunc, in Python and as MLflow's scoring server takes them."""

import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import dist_dignn
from tests.support.tables import importer

TEXTS = [f"{k:03d}" for k in range(30)] + [str(k) for k in range(30)]
LARGE = 2**60
NUMBERS = [*range(30), *range(2**24, 2**24 + 10), *range(LARGE, LARGE + 20)]


def trained(folder, ids, **settings):
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"source": random.choice(ids, 200), "target": random.choice(ids, 200)})
    edges = edges.assign(amount=random.random(200), late=["yes", "no"] * 100)
    nodes = pd.DataFrame({"account": ids, "size": random.random(60), "label": ["a", "b"] * 30})
    graph = importer(folder)(edges, nodes, id="account", edge_features=["amount"], edge_label="late")
    run = dist_dignn.train(graph.path, model="gcn", hidden=4, epochs=1, quiet=True, **settings).out
    return mlflow.pyfunc.load_model(f"{run}/model")


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("texts"), TEXTS)


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("numbers"), NUMBERS)


def served(model, request):
    body, kind = (request, "text/csv") if isinstance(request, str) else (json.dumps(request), "application/json")
    answer = invocations(body, kind, model, model.metadata.get_input_schema())
    return pd.DataFrame(json.loads(answer.response)["predictions"])


def requests_for(ids):
    return [
        "".join(f"{line}\n" for line in ["id", *ids]),
        "".join(f"{line},note\n" for line in ["account", *ids]),
        {"inputs": ids},
        {"inputs": {"id": ids}},
        {"inputs": [{"id": each} for each in ids]},
        {"instances": [{"account": each} for each in ids]},
        {"dataframe_records": [{"id": each} for each in ids]},
        {"dataframe_split": {"columns": ["id"], "data": [[each] for each in ids]}},
    ]


@pytest.mark.parametrize(("kind", "ids"), [("texts", ["007", "7"]), ("texts", ["007"]), ("numbers", [LARGE + 7, 7])])
def test_every_form_of_request_is_answered_for_its_own_ids(kind, ids, request):
    model = request.getfixturevalue(kind)
    for each in requests_for(ids):
        assert served(model, each).id.tolist() == ids, each
    for each in (ids, np.array(ids), pd.Series(ids), {"id": ids}, pd.DataFrame({"account": ids, "note": 0})):
        assert model.predict(each).id.tolist() == ids, each


def test_the_signature_names_the_outputs(texts, numbers):
    for model, node in ((texts, "7"), (numbers, 7)):
        assert model.metadata.get_output_schema().input_names() == model.predict([node]).columns.tolist()


@pytest.mark.parametrize("given", [[float(LARGE + 7)], [7.5], np.float32([2**24 + 1]), [LARGE + 7, 1.0]])
def test_a_float_that_may_be_another_id_is_refused(given, numbers):
    with pytest.raises(ValueError, match="not an exact whole number"):
        numbers.predict(pd.DataFrame({"id": given}))


def test_the_server_refuses_such_floats_too_and_takes_exact_ones(numbers):
    for each in (*requests_for([float(LARGE + 7)]), *requests_for([7.5])):
        with pytest.raises(MlflowException, match="not an exact whole number"):
            served(numbers, each)
    assert served(numbers, {"inputs": [7.0]}).id.tolist() == [7]


@pytest.mark.parametrize("kind", ["texts", "numbers"])
@pytest.mark.parametrize("column", ["size", "amount"])
def test_new_features_are_refused(kind, column, request):
    with pytest.raises(MlflowException, match=f"cannot use new values of .'{column}'.*predict --graph"):
        served(request.getfixturevalue(kind), f"id,{column}\n7,0.5\n")


def test_rows_without_names_are_not_taken_for_ids(texts, numbers):
    for model, rows in ((texts, [["7", "8"]]), (numbers, [[7, 8]])):
        with pytest.raises(ValueError, match="in the column 'account'"):
            model.predict(rows)


def test_pairs_keep_their_ids_and_their_columns(tmp_path):
    model = trained(tmp_path, TEXTS, task="edge", signatures=16)
    pairs = {"source": ["007", "7"], "target": ["008", "8"], "amount": [0.25, 0.5]}
    expected = model.predict(pd.DataFrame(pairs))
    assert expected[["source", "target"]].to_dict("list") == {"source": ["007", "7"], "target": ["008", "8"]}
    assert model.metadata.get_output_schema().input_names() == expected.columns.tolist()
    pd.testing.assert_frame_equal(served(model, pd.DataFrame(pairs).to_csv(index=False)), expected, check_dtype=False)
    with pytest.raises(MlflowException, match="'0007' in column 'source' is no node"):
        served(model, "source,target,amount\n0007,8,0.5\n")
