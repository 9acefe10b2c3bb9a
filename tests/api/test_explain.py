"""What moved a node's score."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.nn import ImplicitDiffusion
from tests.support.graphs import small_data
from tests.support.tables import customers

pytestmark = pytest.mark.figures
LENGTH = 20


def test_the_first_node_of_a_chain_is_the_main_cause_at_its_far_end():
    node = torch.arange(40 * LENGTH)
    y, inner = node // LENGTH % 2, node[node % LENGTH > 0]
    x = torch.nn.functional.one_hot(y).float() * (node % LENGTH == 0)[:, None]
    edges = torch.stack([inner - 1, inner])
    graph = Data(x=x, y=y, edge_index=torch.cat([edges, edges.flip(0)], 1))
    result = dist_dignn.train(graph, epochs=60, label_propagation=False, quiet=True)
    assert result.test > 0.95
    for first in (0, LENGTH):
        cause = dist_dignn.load(result.out).explain(first + LENGTH - 1).to_pylist()[0]
        assert (cause["kind"], cause["id"], cause["hops"]) == ("far node", first, LENGTH - 1) and cause["effect"] > 0


@pytest.mark.parametrize(
    ("graph", "settings"),
    [
        ({"sparse": True, "rich": True}, {"encoder": "neighbors", "label_inputs": 0.5}),
        ({"directed": True, "weighted": True}, {"encoder": "table"}),
        ({"sparse": True}, {"encoder": "ax", "model": "dignn-rw"}),
        ({"task": "regression"}, {"model": "gat"}),
        ({"task": "multilabel"}, {"model": "appnp"}),
        ({}, {"model": "mlp"}),
        ({"task": "multilabel"}, {"model": "mlp", "linear_path": 0.5, "label_propagation": True}),
        ({}, {"model": "ignn"}),
        ({}, {"model": "gind", "gradient": "implicit", "iterations": 300, "edge_norm": False}),
        ({"rich": True}, {"model": "dignn-tabular"}),
    ],
)
def test_the_effects_of_the_columns_add_up_to_the_change_of_the_score(graph, settings, capsys):
    model = dist_dignn.load(dist_dignn.train(small_data(**graph), epochs=5, hidden=16, quiet=True, **settings).out)
    effects = model.explain(3, top=1000).to_pandas().query("kind == 'column'").effect
    change = float(re.search(r"the real ones add (\S+) to", capsys.readouterr().err)[1])
    assert change and effects.sum() == pytest.approx(change, abs=0.01 * abs(change) + 0.03 * effects.abs().sum())


def test_ids_stay_text_in_every_file_and_mistakes_are_named(imported, tmp_path):
    edges, nodes = (table.replace("c-", "=<b>", regex=True) for table in customers())
    model = dist_dignn.load(dist_dignn.train(imported(edges, nodes).path, epochs=5, quiet=True).out)
    for kind in ("html", "svg", "csv"):
        causes = model.explain("=<b>1", out=tmp_path / f"why.{kind}")
    assert "age" in causes["cause"].to_pylist() and pd.read_csv(tmp_path / "why.csv").cause[0].startswith("'=<b>")
    assert all(
        "<b>" not in (text := (tmp_path / f"why.{kind}").read_text()) and "&lt;b" in text for kind in ("html", "svg")
    )
    with pytest.raises(InputError, match="exists"):
        model.explain("=<b>1", out=tmp_path / "why.csv")
    with pytest.raises(InputError, match=r"'=<B>1' is no node of G. It has '=<b>1'"):
        model.explain("=<B>1")


def test_pygs_edge_masks_act_on_the_layer():
    layer, x = ImplicitDiffusion(2, 0.1, "random_walk", tol=1e-6), torch.tensor([[9.0, 0], [0, 1], [0, 0], [0, 0]])
    edges, mask = torch.tensor([[0, 1, 3], [2, 2, 1]]), torch.tensor([1.0, 0.25, 0])
    plain, weighted = layer(x, edges), layer(x, edges, mask)
    set_masks(layer, mask, edges, apply_sigmoid=False)
    np.testing.assert_allclose(layer(x, edges), weighted)
    clear_masks(layer)
    assert torch.equal(layer(x, edges), plain) and not layer.state_dict()

    torch.manual_seed(0)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(layer, GNNExplainer(), "model", config, edge_mask_type="object")
    found = explainer(x, edges, index=2).edge_mask
    assert found[0] > 0.5 > found[1]
