"""Whole runs in this process, with a real MLflow store."""

import json
import signal

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn import DistDignnError
from dist_dignn.prediction.details import keep_predictions
from tests.support.graphs import small_data
from tests.support.tracking import client

SMALL = {"hidden": 8, "epochs": 6}


def test_a_run_is_in_its_folder_and_in_mlflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = dist_dignn.train(small_data(), out="run", splits=2, encoder="linkx", experiment="mine", **SMALL)
    stored = json.loads((tmp_path / "run/result.json").read_text())
    assert stored == result.model_dump() and result["runs"][1]["split"] == 1
    assert [len(run.loss) for run in result.runs] == [6, 6] and result.runs[0].loss != result.runs[1].loss
    tests = [run.test for run in result.runs]
    assert (result.metric, result.test, result.test_std) == ("accuracy", np.mean(tests), pytest.approx(np.std(tests)))
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert [line["loss"] for line in lines] == result.runs[0].loss + result.runs[1].loss
    curve = [line["val_accuracy"] for line in lines[:6]]
    assert (result.runs[0].val, result.runs[0].best_epoch) == (max(curve), np.argmax(curve) + 1)

    run = client().get_run(result.mlflow_run_id)
    assert run.info.status == "FINISHED" and client().get_experiment(run.info.experiment_id).name == "mine"
    assert (run.data.params["encoder"], run.data.params["nodes"], run.data.metrics["test"]) == (
        "linkx",
        "120",
        result.test,
    )
    assert {"forward_sweeps", "backward_error", "halo_bytes_per_step", "split1/val_accuracy"} <= set(run.data.metrics)
    assert [m.value for m in client().get_metric_history(run.info.run_id, "loss")] == result.runs[0].loss
    assert "model/weights.safetensors" in [file.path for file in client().list_artifacts(run.info.run_id, "model")]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_the_seed_decides_the_run_and_the_callers_state_is_left_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    a, b, c = (dist_dignn.train(small_data(), seed=seed, threads=1, **SMALL).runs for seed in (1, 1, 2))
    assert a == b != c
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_patience_stops_a_run():
    (run,) = dist_dignn.train(small_data(), hidden=8, epochs=500, patience=7).runs
    assert len(run.loss) == run.best_epoch + 7 < 500


def test_it_trains_on_what_there_is_and_says_so(capsys):
    data = small_data()
    result = dist_dignn.train(small_data(train_mask=data.y != 2), encoder="linkx", **SMALL)
    assert (result.val, result.test, result.runs[0].best_epoch) == (None, None, 6)
    said = capsys.readouterr().err
    for notice in (
        "no validation nodes",
        "no test nodes",
        "No node of the class '2' is in any split",
        f"{((data.y < 0) | (data.y == 2)).sum()} nodes have no label",
        "another graph must share nodes with this one",
    ):
        assert notice in said
    dist_dignn.train(small_data(train_mask=data.y != 2, val_mask=data.y == 2), encoder="mlp", **SMALL)
    assert "no training node for 1 of" in capsys.readouterr().err


def test_a_solve_that_falls_short_warns_once_and_is_logged(capsys):
    result = dist_dignn.train(small_data(), max_sweeps=1, splits=2, quiet=True, **SMALL)
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "one answer for all" not in line]
    assert line.startswith("Warning: The chebyshev solve stopped after 1 sweeps") and "Raise max_sweeps" in line
    assert client().get_run(result.mlflow_run_id).data.metrics["forward_converged"] == 0


def test_a_signal_after_the_last_step_ends_the_program_once_the_run_is_stored(tmp_path, monkeypatch):
    def signalled(job, store):
        signal.raise_signal(signal.SIGTERM)
        keep_predictions(job, store)

    monkeypatch.setattr("dist_dignn.api.training.keep_predictions", signalled)
    with pytest.raises(SystemExit, match="143"):
        dist_dignn.train(small_data(), out=tmp_path, encoder="mlp", quiet=True, **SMALL)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert client().get_run(stored["mlflow_run_id"]).info.status == "FINISHED"


def test_running_out_of_memory_is_explained(monkeypatch):
    monkeypatch.setattr("dist_dignn.training.loop.train_step", lambda *arguments: torch.empty(2**58))
    with pytest.raises(DistDignnError, match=r"ran out of memory .* --workers, --batch-size"):
        dist_dignn.train(small_data(), **SMALL)


def test_a_journal_that_cannot_be_written_for_a_while_ends_whole(tmp_path, monkeypatch, capsys):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("dist_dignn.report.journal.open", full_disk, raising=False)
    dist_dignn.train(small_data(), out=tmp_path, **SMALL)
    assert capsys.readouterr().err.count("Training goes on") == 1
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == 6


def test_a_failed_run_shows_as_failed(tmp_path):
    with pytest.raises(DistDignnError, match="Picard iteration diverges"):
        dist_dignn.train(small_data(), out=tmp_path, solver="picard", mu=0.1, **SMALL)
    assert client().get_run(json.loads((tmp_path / "run.json").read_text())["mlflow_run_id"]).info.status == "FAILED"
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("fields", "settings", "message"),
    [
        ({"y": torch.zeros(120).long()}, {}, "only the class 0"),
        ({"y": -torch.ones(120).long()}, {}, "no labelled node"),
        ({"train_mask": torch.zeros(120).bool()}, {}, "no labelled training node"),
        ({"train_mask": torch.arange(120) == 0}, {}, "all of one class"),
        ({}, {"splits": 11}, "splits is 11, but data has 10"),
        ({}, {"workers": 121}, "121 workers cannot share"),
        ({}, {"workers": 100, "gpus": 1}, r"needs 100 workers .* 1 GPU each, but this machine has"),
        ({}, {"address": "ray://127.0.0.1:10001"}, "ray job submit"),
        ({}, {"batch_size": 8, "solver": "cg"}, "A sampled graph is directed"),
        ({}, {"model": "dignn", "batch_size": 1}, "learns nothing from one"),
        ({}, {"model": "sage", "norm": "batch", "batch_size": 1}, "one has none"),
        ({"directed": True}, {"solver": "chebyshev"}, "can diverge on a directed graph"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(fields, settings, message, tmp_path):
    with pytest.raises(DistDignnError, match=message):
        dist_dignn.train(small_data(**fields), out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_folder_that_holds_something_is_refused_and_untouched(tmp_path):
    dist_dignn.train(small_data(), out=tmp_path / "run", **SMALL)
    before = (tmp_path / "run/result.json").read_bytes()
    for out, message in [
        ("run", "already holds a run"),
        (".", "not an empty folder"),
        ("run/run.json/x", "Cannot write"),
    ]:
        with pytest.raises(DistDignnError, match=message):
            dist_dignn.train(small_data(), out=tmp_path / out, **SMALL)
    assert (tmp_path / "run/result.json").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "model", "epochs", "floor"), [("cora", "dignn-rw", 60, 0.8), ("chameleon", "dignn", 60, 0.7)]
)
def test_presets_learn_real_graphs(name, model, epochs, floor, data_root):
    assert dist_dignn.train(name, model=model, epochs=epochs, data_root=data_root).val > floor


@pytest.mark.gpu
def test_a_gpu_gives_the_loss_curve_of_the_cpu():
    settings = {"encoder": "linkx", "dtype": "float64", **SMALL}
    cpu, gpu = (dist_dignn.train(small_data(sparse=True), gpus=gpus, **settings).runs[0].loss for gpus in (0, 1))
    np.testing.assert_allclose(gpu, cpu, rtol=0, atol=1e-9)
