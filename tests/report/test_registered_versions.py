"""A registered model version keeps its weights, whatever becomes of its run's folder."""

import mlflow
import pytest

import dist_dignn
from dist_dignn.errors import TrainingError
from dist_dignn.prediction.details import keep_predictions
from tests.support.tracking import client


@pytest.fixture
def train(demo_graph, tmp_path, monkeypatch):
    monkeypatch.setattr("dist_dignn.report.page.write_report", lambda out: [])  # It takes most of the time.
    settings = {"out": tmp_path / "run", "model": "gcn", "hidden": 8, "resume": True, "quiet": True}
    return lambda **more: dist_dignn.train(demo_graph, **settings, **more)


def files_at(address, folder):
    """As MLflow's own client resolves the address."""
    mlflow.artifacts.download_artifacts(address, dst_path=str(folder))
    return {name: (folder / name).read_bytes() for name in ("weights.safetensors", "predictions.parquet")}


def test_a_longer_run_leaves_a_version_and_its_alias_as_they_were(train, tmp_path):
    first = train(epochs=1, registered_model="kept")
    client().set_registered_model_alias("kept", "champion", "1")
    before = files_at("models:/kept/1", tmp_path / "before")
    predicted = dist_dignn.load(first.out).predict()

    longer = train(epochs=12, registered_model="kept")
    assert files_at("models:/kept/1", tmp_path / "version") == before
    assert files_at("models:/kept@champion", tmp_path / "alias") == before
    assert dist_dignn.load("models:/kept/1").predict() == predicted
    assert dist_dignn.load("models:/kept/2").predict() == dist_dignn.load(longer.out).predict() != predicted
    assert len(client().get_metric_history(first.mlflow_run_id, "loss")) == 1
    assert len(client().get_metric_history(longer.mlflow_run_id, "loss")) == 12
    assert client().get_run(longer.mlflow_run_id).data.tags["dist_dignn.resumed_from"] == first.mlflow_run_id


def test_a_version_that_is_made_by_hand_during_a_longer_run_is_kept(train, tmp_path, monkeypatch):
    first = train(epochs=1)
    address = f"runs:/{first.mlflow_run_id}/model"
    before = dist_dignn.load(address).predict()
    client().create_registered_model("by hand")

    def registered_meanwhile(job, store):
        client().create_model_version("by hand", address)
        keep_predictions(job, store)

    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="registered during training"):
        patch.setattr("dist_dignn.api.training.keep_predictions", registered_meanwhile)
        train(epochs=12)
    longer = train(epochs=12)
    assert dist_dignn.load(address).predict() == before
    assert dist_dignn.load(f"runs:/{longer.mlflow_run_id}").predict() == dist_dignn.load(longer.out).predict() != before
