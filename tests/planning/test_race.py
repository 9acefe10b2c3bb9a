"""The default encoder is chosen by a race on the validation nodes."""

from unittest.mock import patch

import pytest
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.planning.defaults import WITH_A_TABLE
from dist_dignn.planning.race import LENGTH, Race, run_race, worth_a_race
from tests.support.graphs import cliques, small_data
from tests.support.workers import Listener

SMALL = {"hidden": 8, "epochs": 100, "patience": 5, "quiet": True}


def encoder_of(result):
    return dist_dignn.load(result.out)._info.config.encoder


def test_the_table_wins_where_features_say_nothing_and_other_graphs_get_the_runner_up(tmp_path, capsys):
    result = dist_dignn.train(cliques(), out=tmp_path / "run", **SMALL)
    assert encoder_of(result) == "table" and result.test == 1
    assert result.runs[0].loss == dist_dignn.train(cliques(), encoder="table", **SMALL).runs[0].loss

    longer = dist_dignn.train(cliques(), out=tmp_path / "run", resume=True, **SMALL | {"patience": 8})
    assert encoder_of(longer) == "table" and len(longer.runs[0].loss) > len(result.runs[0].loss)

    inductive = dist_dignn.train(cliques(), encoder="neighbors", **SMALL | LENGTH)
    for method in ("predict", "geometry"):
        answers = [getattr(dist_dignn.load(run.out), method)(cliques(300)) for run in (longer, inductive)]
        assert answers[0] == answers[1]
    assert "its runner-up answers" in capsys.readouterr().err


def test_a_runner_up_without_its_linear_path_is_not_calibrated_as_their_blend():
    settings = SMALL | {"linear_path": 1e-6}  # With more of it, the neighbors model would win.
    raced = dist_dignn.train(cliques(), **settings)
    inductive = dist_dignn.train(cliques(), encoder="neighbors", **settings | LENGTH)
    assert encoder_of(raced) == "table"
    assert dist_dignn.load(raced.out).predict(cliques(300)) == dist_dignn.load(inductive.out).predict(cliques(300))


def test_the_table_loses_where_features_say_all(tmp_path, capsys):
    graph = cliques()
    graph.x = torch.nn.functional.one_hot(graph.y).float()
    result = dist_dignn.train(graph, out=tmp_path / "run", **SMALL | {"quiet": False})
    assert encoder_of(result) == "neighbors" and "1.0000 with neighbors, 1.0000 with table" in capsys.readouterr().err
    assert not list((tmp_path / "run").rglob(".race")) + list((tmp_path / "run").rglob("inductive"))


def test_a_setting_that_is_given_holds_for_both_runners():
    config = dist_dignn.load(dist_dignn.train(cliques(), label_inputs=0, weight_decay=0, **SMALL).out)._info.config
    assert (config.encoder, config.label_inputs, config.weight_decay) == ("table", 0, 0) and config.linear_path


def test_a_run_that_is_stopped_in_the_race_starts_again_in_its_folder(tmp_path):
    with patch("dist_dignn.planning.race.Race", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        dist_dignn.train(cliques(260), out=tmp_path / "run", **SMALL)
    assert (tmp_path / "run/.race").exists()
    assert encoder_of(dist_dignn.train(cliques(260), out=tmp_path / "run", resume=True, **SMALL)) == "table"


def race(group, job, stop_after=None):
    return run_race({"encoder": "table", **WITH_A_TABLE}, job, group, torch.device("cpu"), Listener(stop_after))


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


def test_no_race_is_run_where_the_table_is_ruled_out_or_the_run_is_short(make_job):
    job = make_job(cliques(), encoder="neighbors", epochs=100)
    graph = job.partition.info.graph
    assert worth_a_race(job.config, graph)
    for change in (
        {"inductive": True},
        {"batch_size": 64},
        {"epochs": 99},
        {"label_inputs": 0.5},
        {"encoder": "mlp"},
        {"hidden": 2**16},
    ):
        assert not worth_a_race(job.config.model_copy(update=change), graph)
    assert not worth_a_race(job.config, graph.model_copy(update={"entries": 20 * graph.nodes}))
