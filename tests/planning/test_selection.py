"""The default network is chosen by short runs on the validation nodes."""

from unittest.mock import patch

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import grid

import dist_dignn
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning.candidates import STACK, challengers
from dist_dignn.planning.model_choice import choose_model
from dist_dignn.planning.plan import WITH_TABLE
from dist_dignn.training import selection
from dist_dignn.training.loop import SplitTrainer
from tests.support.graphs import cliques, small_data
from tests.support.workers import Listener

SMALL = {"model": "dignn", "hidden": 8, "epochs": 100, "patience": 5, "quiet": True}
TABLE = {"encoder": "table", **WITH_TABLE}


def plan_of(result):
    return dist_dignn.load(result.out)._predictor.info.config


def test_the_table_wins_where_features_say_nothing(tmp_path):
    result = dist_dignn.train(cliques(), out=tmp_path / "run", **SMALL)
    assert plan_of(result).encoder == "table" and result.test == 1
    assert result.runs[0].loss == dist_dignn.train(cliques(), encoder="table", **SMALL).runs[0].loss

    longer = dist_dignn.train(cliques(), out=tmp_path / "run", resume=True, **SMALL | {"patience": 8})
    assert plan_of(longer).encoder == "table" and len(longer.runs[0].loss) > len(result.runs[0].loss)


def test_the_table_loses_where_features_say_all(tmp_path, capsys):
    graph = cliques()
    graph.x = torch.nn.functional.one_hot(graph.y).float()
    result = dist_dignn.train(graph, out=tmp_path / "run", **SMALL | {"quiet": False})
    assert plan_of(result).encoder == "neighbors"
    assert "1.0000 with dignn, 1.0000 with dignn (encoder=table)" in capsys.readouterr().err


def test_the_stack_wins_where_the_label_has_thresholds_in_a_tiny_column():
    graph = small_data(600, 2000)
    graph.x = 1e-3 * torch.rand(600, 2, generator=torch.Generator().manual_seed(0))
    graph.y = (4e3 * graph.x[:, 0]).long() % 2
    result = dist_dignn.train(graph, boosting=False, hidden=16, epochs=100, quiet=True)
    assert (plan_of(result).model, plan_of(result).bins) == ("gcn", 8)
    assert result.test > 0.85


def test_a_setting_that_is_given_holds_for_every_candidate():
    config = plan_of(dist_dignn.train(cliques(), label_inputs=0, weight_decay=0, **SMALL))
    assert (config.encoder, config.label_inputs, config.weight_decay) == ("table", 0, 0) and config.linear_path


def test_a_run_that_is_stopped_in_the_selection_starts_again_in_its_folder(tmp_path):
    with patch.object(selection, "Selection", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        dist_dignn.train(cliques(260), out=tmp_path / "run", **SMALL)
    assert plan_of(dist_dignn.train(cliques(260), out=tmp_path / "run", resume=True, **SMALL)).encoder == "table"


def select(group, job, others=(TABLE, STACK | {"layers": 1, "bins": 4}), stop_after=None):
    with patch.object(selection, "ROUNDS", (3, 6)):
        return selection.select(list(others), job, group, torch.device("cpu"), Listener(stop_after))


def test_two_workers_select_as_one_does(make_job, workers):
    graph, settings = small_data(), {"encoder": "neighbors", "dtype": "float64"}
    assert workers(2).call(select, make_job(graph, 2, **settings))[0] == select(Group(), make_job(graph, **settings))
    assert select(Group(), make_job(graph, **settings), stop_after=3) is None


def test_the_budget_is_in_steps_and_a_second_round_goes_on_from_the_first(make_job):
    job = make_job(small_data(), epochs=100)
    counted = patch.object(SplitTrainer, "_step", autospec=True, side_effect=SplitTrainer._step)
    with counted as step, patch.object(selection, "GAP", 1):
        select(Group(), job, [{"epochs": 200}])
    assert step.call_count == 6 + 12


def test_a_candidate_that_diverges_loses(make_job):
    chosen = select(Group(), make_job(small_data(), epochs=100, lr=1e30), [{"lr": 0.01}])
    assert chosen.scores[0] is None and chosen.winner == 1


@pytest.mark.parametrize(
    ("scores", "metric", "winner"),
    [
        ([0.8, 0.805], "accuracy", 0),
        ([0.8, 0.81, 0.82], "accuracy", 2),
        ([10, 12], "rmse", 0),
        ([10, 9], "rmse", 1),
        ([-0.5, -0.499], "r2", 0),
        ([None, None], "roc_auc", 0),
    ],
)
def test_a_challenger_needs_a_margin(scores, metric, winner):
    assert selection.winner_of(scores, metric) == winner


def others(graph, cache, info=None, **settings):
    store, request = open_graph(graph, cache), Request.of({"epochs": 100} | settings)
    return challengers(request, choose_model(request, store), store.info.model_copy(update=info))


def test_the_table_is_no_candidate_where_it_is_ruled_out_or_the_run_is_short(cache):
    graph = cliques()
    assert others(graph, cache, model="dignn") == [TABLE]
    assert others(graph, cache, model="dignn", batch_size=64, fanout=2) == [TABLE | {"table_fanout": -1}]
    for change in ({"inductive": True}, {"epochs": 99}, {"encoder": "mlp"}):
        assert not others(graph, cache, model="dignn", **change)
    assert not others(graph, cache, {"entries": 20 * graph.num_nodes}, model="dignn")
    many = {"nodes": 2**11, "entries": 2**22}
    assert others(graph, cache, many, model="dignn") and not others(graph, cache, many, model="dignn", hidden=2**14)


def test_the_stack_is_as_deep_as_the_batches_or_the_mesh_and_yields_to_settings_that_it_would_ignore(cache):
    mesh = Data(x=torch.ones(1600, 2), y=torch.arange(1600) % 2, edge_index=grid(40, 40)[0])
    assert [each["layers"] for each in others(mesh, cache)] == [15]
    assert [each["layers"] for each in others(mesh, cache, batch_size=64, fanout="3,3,3")] == [3]
    assert not others(mesh, cache, mu=0.3)
