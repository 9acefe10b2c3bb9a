"""Spaces, suggestions and records, without Ray."""

import math
import re

import pytest

import dist_dignn
from dist_dignn.config import Plan
from dist_dignn.errors import InputError, TrainingError
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning.plan import varied
from dist_dignn.storage import Location
from dist_dignn.tuning.records import SweepInfo, SweepPlan, ranked
from dist_dignn.tuning.search import importances
from dist_dignn.tuning.space import default_space, parse_space
from dist_dignn.tuning.sweep import Sweep
from tests.support.graphs import small_data


def new_sweep(folder, space, trials, seconds=None, **settings):
    config = Plan.checked({"metric": "accuracy", **settings})
    plan = SweepPlan(trials=trials, seconds=seconds, grace_epochs=1)
    info = SweepInfo(config=config, space=parse_space(space, config, "space"), plan=plan, graph="g", fingerprint="0")
    return Sweep(Location.of(folder), info)


def play(sweep, score, count=math.inf):
    while sweep.remaining and len(sweep.ended) < count:
        trial = sweep.begin()
        sweep.advance(trial.number, [{f"val_{sweep.metric}": score(**trial.settings)}], "here", [])
        sweep.end(trial.number, "finished")
    return [trial.settings for _, trial in sorted(sweep.trials.items())]


def distance(lr, dropout):
    return abs(math.log10(lr) + 2)


def shares_of(sweep):
    return importances(sweep.info.space, ranked(sweep.ended, sweep.metric), sweep.metric)


SPACE = {"lr": {"log_uniform": ["1e-6", 1]}, "dropout": {"uniform": [0, 0.5]}}


def test_the_default_space_holds_the_papers_grid_and_smaller_mu(cache):
    paper = {"hidden": [16, 32, 64, 128], "mu": [1.25, 7.5], "lr": [0.001, 0.01], "dropout": [0, 0.75]}
    paper |= {"weight_decay": [0, 1e-4, 1e-5], "picard_iterations": [2, 4, 10, 20, 100]}
    graph = open_graph(small_data(), cache).info
    space = default_space(Plan(solver="picard"), graph, choose_encoder=False)
    for key, values in paper.items():
        ours = space[key].values
        assert set(values) <= set(ours) if space[key].form == "choice" else ours[0] <= values[0] < values[1] <= ours[1]
    assert default_space(Plan(), graph, False)["mu"].values[0] < 1
    assert "linkx" not in default_space(Plan(inductive=True), graph, True)["encoder"].values


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", -1), ("rmse", 1)])
def test_the_search_starts_from_the_given_settings_and_learns(metric, sign, tmp_path):
    sweep = new_sweep(tmp_path, SPACE, 30, lr=1e-7, metric=metric)
    tried = play(sweep, lambda **settings: sign * distance(**settings))
    sweep.choose_winner()
    assert tried[0] == {"lr": 1e-7, "dropout": 0.5} and distance(**tried[sweep.info.winner]) < 0.1
    # Drawn at random, the mean distance would be 1.67.
    assert sum(distance(**settings) for settings in tried[15:]) / 15 < 1
    shares = shares_of(sweep)
    assert shares["lr"] > 0.8 and sum(shares.values()) == pytest.approx(1)


def test_importance_is_of_the_settings_that_vary_and_needs_five_trials_whose_scores_differ(tmp_path):
    space = {"fanout": [[2], [3, 3]], "hidden": [8, 16, 32], "patience": 5, "dropout": {"uniform": [0, 0.5]}}
    play(sweep := new_sweep(tmp_path / "some", space, 12), lambda **settings: len(settings["fanout"]), 4)
    assert shares_of(sweep) == {}
    play(sweep, lambda **settings: len(settings["fanout"]))
    assert set(shares_of(sweep)) == {"fanout", "hidden", "dropout"} and next(iter(shares_of(sweep))) == "fanout"
    # Only the first trial, whose width lies outside the space, has another score.
    play(flat := new_sweep(tmp_path / "flat", space, 8, hidden=4), lambda **settings: int(settings["hidden"] == 4))
    assert shares_of(flat) == {}


def test_a_resumed_sweep_tries_what_an_undisturbed_one_would(tmp_path):
    expected = play(new_sweep(tmp_path / "whole", SPACE, 10), distance)
    killed = new_sweep(tmp_path / "cut", SPACE, 10)
    play(killed, distance, 8), killed.begin()
    resumed = new_sweep(tmp_path / "cut", SPACE, 10)
    assert resumed.remaining == 2 and play(resumed, distance) == expected


def test_a_grid_is_run_whole_and_no_choice_is_tried_twice(tmp_path):
    grid = {"hidden": {"grid": [8, 16]}, "fanout": {"grid": [[2], "3,3"]}, "mu": 1, "lr": {"uniform": [0.1, 1]}}
    tried = play(new_sweep(tmp_path / "grid", grid, 4), lambda **settings: 0)
    assert [(s["hidden"], s["fanout"], s["mu"]) for s in tried] == [
        (8, [2], 1),
        (8, [3, 3], 1),
        (16, [2], 1),
        (16, [3, 3], 1),
    ]
    tried = play(
        new_sweep(tmp_path / "choice", {"hidden": [8, 16, 32, 64], "mu": [1, 2.1, 3]}, 12), lambda **s: s["mu"]
    )
    assert len({tuple(settings.values()) for settings in tried}) == 12


def test_the_time_budget_waits_for_one_score_and_counts_across_resumes(tmp_path):
    sweep = new_sweep(tmp_path, SPACE, 10, seconds=1e-9)
    trial = sweep.begin()
    assert not sweep.out_of_time
    sweep.advance(trial.number, [{"val_accuracy": 0.5}], "here", [])
    assert sweep.out_of_time and not sweep.remaining
    sweep.choose_winner()
    assert (sweep.info.winner, sweep.trials[0].status) == (0, "stopped")
    spent = sweep.info.model_copy(update={"seconds": 100, "plan": SweepPlan(trials=10, seconds=99, grace_epochs=1)})
    assert Sweep(sweep.out, spent).out_of_time


def test_a_trial_of_another_model_gets_that_models_encoder(demo_graph, cache):
    graph, start = open_graph(demo_graph, cache).info, Plan(encoder="neighbors")
    encoders = [varied(start, {"model": model}, graph).encoder for model in ("dignn-rw", "gcn", "linkx")]
    assert encoders == ["neighbors", "mlp", "linkx"]
    trials = [varied(start, {"encoder": encoder}, graph) for encoder in ("table", "mlp")]
    assert [(trial.label_inputs, trial.linear_path) for trial in trials] == [(0.5, 0.7), (0, 0)]


def test_a_sweep_in_which_nothing_works_gives_up_and_resuming_runs_lost_trials_again(tmp_path):
    sweep = new_sweep(tmp_path, SPACE, 1000)
    while sweep.remaining:
        sweep.end(sweep.begin().number, "failed", "No GPU.")
    assert len(sweep.ended) == 10
    resumed = new_sweep(tmp_path, SPACE, 10)
    play(resumed, distance, 8)
    (
        resumed.end(resumed.begin().number, "failed", "NaN."),
        resumed.end(resumed.begin().number, "failed", "Gone.", lost=True),
    )
    last = new_sweep(tmp_path, SPACE, 10)
    assert (last.remaining, last.begin().number) == (1, 9)


def test_a_failed_trial_cannot_win_and_if_all_fail_the_cause_is_given(tmp_path):
    sweep = new_sweep(tmp_path, SPACE, 1)
    sweep.advance(sweep.begin().number, [{"val_accuracy": 0.99}], "here", [])
    sweep.end(0, "failed", "The loss became NaN.")
    with pytest.raises(TrainingError, match=r"No trial has a score\. Trial 0: The loss became NaN"):
        sweep.choose_winner()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"hiden": [8]}}, "The space, hiden: Unknown setting 'hiden'. Did you mean 'hidden'?"),
        ({"space": {"dropout": [0.5, 1]}}, "dropout is 1, but it should be less than 1"),
        ({"space": {"lr": {"log_unifrom": [1, 2]}}}, "Did you mean 'log_uniform'?"),
        ({"space": {"lr": {"uniform": [2, 1]}}}, "the low and the high end"),
        ({"space": {"weight_decay": {"log_uniform": [0, 1]}}}, "must start above 0"),
        ({"space": {"workers": [1, 2]}}, "All trials must share this setting"),
        ({"space": {}}, "has no settings to vary"),
        ({"space": "nowhere.yaml"}, "Cannot read the space file"),
        ({"space": {"mu": {"grid": [1, 2, 3]}}, "trials": 2}, "The grid has 3 points"),
        ({"time_budget": "soon"}, "such as 90s, 45m or 1h30m"),
        ({"trials": 0}, "at least 1"),
        ({"gpus": 1, "workers": 100}, "needs 100 workers"),
        ({"graph": small_data(train_mask=small_data().y >= 0)}, "has no validation nodes"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(options, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        dist_dignn.tune(**{"graph": small_data(), **options}, out=tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()
