"""`import_graph` gives of objects in memory what `import` gives of files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.storage import Location
from tests.support.tables import customers

EDGES, NODES = customers(60)
FORMS = {
    "DataFrames": (EDGES, NODES),
    "an index of ids": (EDGES.sample(frac=1, random_state=0), NODES.set_index("id")),
    "Arrow": (pa.table(EDGES), pa.table(NODES)),
    "dicts": (EDGES.to_dict("list"), NODES.to_dict("list")),
}


def fingerprint(path):
    return GraphInfo.read(Location.of(path)).fingerprint


@pytest.mark.parametrize("form", FORMS)
def test_tables_give_the_store_of_their_files(form, imported):
    graph = dist_dignn.import_graph(*FORMS[form], label="label", exclude="city", directed=True)
    assert fingerprint(graph) == imported(EDGES, NODES, exclude="city", directed=True).info.fingerprint


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.coo_array])
def test_features_may_be_a_matrix_beside_a_path(kind, imported, tmp_path):
    matrix = kind(np.eye(60)[:, :9] * 2)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    graph = dist_dignn.import_graph(tmp_path / "edges.csv", NODES, matrix, out=tmp_path / "G")
    assert graph == str(tmp_path / "G")
    assert fingerprint(graph) == imported(EDGES, NODES, matrix).info.fingerprint
    with pytest.raises(InputError, match="overwrite"):
        dist_dignn.import_graph(EDGES, out=graph)


def test_a_notebook_needs_no_files_and_other_tables_never_replace_a_models_graph(capsys):
    graph = dist_dignn.import_graph(EDGES, NODES)
    assert "standardized" in capsys.readouterr().err
    model = dist_dignn.load(dist_dignn.train(graph, model="mlp", epochs=1).out)
    later = dist_dignn.import_graph(EDGES, NODES.assign(age=NODES.age + 1), quiet=True)
    assert len({graph, later, dist_dignn.import_graph(EDGES, NODES, seed=1)}) == 3
    assert dist_dignn.import_graph(EDGES, NODES) == graph
    assert model.predict()["id"].to_pylist() == NODES.id.tolist()
    assert model.predict(later)["probability_left"] != model.predict()["probability_left"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"edges": EDGES, "lable": "x"}, "Did you mean 'label'"),
        ({"edges": pd.DataFrame({"from": [1, "a"], "to": [2, 3]})}, "The edges cannot be read .*column from"),
        ({"edges": 5}, "Give a DataFrame"),
        ({"edges": EDGES, "nodes": NODES[1:]}, r"edges, row \d+: node 'c-0' is not in nodes"),
    ],
)
def test_bad_input_is_named(arguments, said):
    with pytest.raises(InputError, match=said):
        dist_dignn.import_graph(**arguments)
