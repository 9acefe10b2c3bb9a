"""A run that is long enough to be disturbed, and what it must look like afterwards."""

import functools
import json

import numpy as np

import dist_dignn
from dist_dignn.storage import Location
from tests.support.tracking import client

LONG_RUN = {"encoder": "linkx", "dtype": "float64", "hidden": 8, "batch_size": 64, "epochs": 24, "patience": 0}
# Training amplifies rounding. At the default rate even one worker's two backends are 1e-9 apart after these 96 steps.
LONG_RUN["lr"] = 0.002


def options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


@functools.cache
def undisturbed_losses(graph, **changes):
    return dist_dignn.train(graph, **LONG_RUN | changes).runs[0].loss


def epochs_done(out):
    return (out / "metrics.jsonl").read_text().count("\n") if (out / "metrics.jsonl").exists() else 0


def assert_recorded_once(out, losses, tolerance=1e-9, mlflow=None):
    """The result, the journal and MLflow each have every epoch's loss exactly once. Returns the MLflow run's id."""
    out, mlflow = Location.of(out), mlflow or client()
    result = json.loads((out / "result.json").read_bytes())
    journal = [json.loads(line)["loss"] for line in (out / "metrics.jsonl").read_bytes().splitlines()]
    logged = sorted(mlflow.get_metric_history(result["mlflow_run_id"], "loss"), key=lambda point: point.step)
    for curve in (result["runs"][0]["loss"], journal, [point.value for point in logged]):
        np.testing.assert_allclose(curve, losses, rtol=0, atol=tolerance)
    assert mlflow.get_run(result["mlflow_run_id"]).info.status == "FINISHED"
    return result["mlflow_run_id"]
