"""The default encoder is chosen by a race on the validation nodes."""

from unittest.mock import patch

import pytest
import torch
from dist_dignn.planning.race import Race, challenger, run_race

import dist_dignn
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning.plan import WITH_TABLE, make_plan
from tests.support.graphs import cliques, small_data
from tests.support.workers import Listener

SMALL = {"hidden": 8, "epochs": 100, "patience": 5, "quiet": True}


def encoder_of(result):
    return dist_dignn.load(result.out)._predictor.info.config.encoder


def test_the_table_wins_where_features_say_nothing(tmp_path):
    result = dist_dignn.train(cliques(), out=tmp_path / "run", **SMALL)
    assert encoder_of(result) == "table" and result.test == 1
    assert result.runs[0].loss == dist_dignn.train(cliques(), encoder="table", **SMALL).runs[0].loss

    longer = dist_dignn.train(cliques(), out=tmp_path / "run", resume=True, **SMALL | {"patience": 8})
    assert encoder_of(longer) == "table" and len(longer.runs[0].loss) > len(result.runs[0].loss)


def test_the_table_loses_where_features_say_all(tmp_path, capsys):
    graph = cliques()
    graph.x = torch.nn.functional.one_hot(graph.y).float()
    result = dist_dignn.train(graph, out=tmp_path / "run", **SMALL | {"quiet": False})
    assert encoder_of(result) == "neighbors" and "1.0000 with neighbors, 1.0000 with table" in capsys.readouterr().err


def test_a_setting_that_is_given_holds_for_both_runners():
    config = dist_dignn.load(
        dist_dignn.train(cliques(), label_inputs=0, weight_decay=0, **SMALL).out
    )._predictor.info.config
    assert (config.encoder, config.label_inputs, config.weight_decay) == ("table", 0, 0) and config.linear_path


def test_a_run_that_is_stopped_in_the_race_starts_again_in_its_folder(tmp_path):
    with patch("dist_dignn.planning.race.Race", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        dist_dignn.train(cliques(260), out=tmp_path / "run", **SMALL)
    assert encoder_of(dist_dignn.train(cliques(260), out=tmp_path / "run", resume=True, **SMALL)) == "table"


def race(group, job, stop_after=None):
    return run_race({"encoder": "table", **WITH_TABLE}, job, group, torch.device("cpu"), Listener(stop_after))


def test_two_workers_run_the_race_of_one(make_job, workers):
    graph, settings = small_data(), {"encoder": "neighbors", "dtype": "float64"}
    assert workers(2).call(race, make_job(graph, 2, **settings))[0] == race(Group(), make_job(graph, **settings))
    assert race(Group(), make_job(graph, **settings), stop_after=3) is None


@pytest.mark.parametrize(
    ("neighbors", "table", "metric", "winner"),
    [
        (0.8, 0.805, "accuracy", "neighbors"),
        (0.8, 0.81, "accuracy", "table"),
        (10, 12, "rmse", "neighbors"),
        (10, 9, "rmse", "table"),
        (-0.5, -0.501, "r2", "neighbors"),
    ],
)
def test_the_table_needs_a_margin(neighbors, table, metric, winner):
    assert Race(neighbors, table, metric).challenger_wins == (winner == "table")


def test_no_race_is_run_where_the_table_is_ruled_out_or_the_run_is_short(cache):
    def changes(graph, **settings):
        request = Request({"epochs": 100, **settings})
        return challenger(request, make_plan(request, graph), None, graph)

    graph = open_graph(cliques(), cache).info
    assert changes(graph) == {"encoder": "table", **WITH_TABLE}
    for change in ({"inductive": True}, {"batch_size": 64}, {"epochs": 99}, {"encoder": "mlp"}):
        assert not changes(graph, **change)
    assert not changes(graph.model_copy(update={"entries": 20 * graph.nodes}))
    many = graph.model_copy(update={"nodes": 2**11, "entries": 2**22})
    assert changes(many) and not changes(many, hidden=2**14)
