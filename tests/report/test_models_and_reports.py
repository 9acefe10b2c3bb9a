"""What a finished run leaves in MLflow, and its report."""

import json
import shutil
import sys
import time
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.report.store import tracking_uri
from dist_dignn.training import steps
from dist_dignn.training.worker import run_trial
from tests.support.graphs import small_data
from tests.support.network import free_port
from tests.support.processes import run, succeeds
from tests.support.tables import customers, importer
from tests.support.tracking import client
from tests.support.workers import Listener

pytestmark = pytest.mark.figures
CLASSES = {"left": "<b>$5$&", "stayed": "残留"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    edges, nodes = customers()
    nodes["label"] = nodes["label"].map(CLASSES)
    graph = importer(tmp_path_factory.mktemp("tables"))(edges, nodes)
    named = {"run_name": '"><img src=x>', "tags": {"team": "<i>"}, "registered_model": "churn"}
    return graph, nodes, dist_dignn.train(graph.path, hidden=8, epochs=10, **named)


def test_a_run_has_its_data_set_code_figures_and_report(finished):
    graph, _, result = finished
    logged = client().get_run(result.mlflow_run_id)
    (used,) = logged.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("G", graph.info.fingerprint)
    assert logged.data.tags["team"] == "<i>" and len(logged.data.tags["dist_dignn.code"]) == 16
    files = {file.path for folder in (None, "figures") for file in client().list_artifacts(logged.info.run_id, folder)}
    assert {"run.json", "report.html", "figures/confusion.svg", "figures/loss.svg"} <= files


PYFUNC = """
import sys
sys.modules["dist_dignn"] = sys.modules["torch"] = None
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
assert model.predict(["c-7", "c-2"]).equals(model.predict(pandas.DataFrame({"id": ["c-7", "c-2"], "other": 0})))
print(mlflow.pyfunc.load_model("models:/churn/1").predict(["c-7", "c-2"]).to_json(double_precision=15))
try:
    model.predict(["nobody"])
except ValueError as error:
    print(error)
"""


def test_the_pyfunc_takes_ids_in_a_fresh_process_without_this_package(finished, tmp_path):
    result, env = finished[2], {"MLFLOW_TRACKING_URI": tracking_uri()}
    said = succeeds(run(sys.executable, "-c", PYFUNC, f"runs:/{result.mlflow_run_id}/model", env=env, cwd=tmp_path))
    table, refusal = said.stdout.splitlines()
    expected = dist_dignn.load(result.out).predict().take([7, 2]).to_pandas()
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(table)).reset_index(drop=True), expected, check_dtype=False)
    assert "Node 'nobody' is not in the model's graph" in refusal


def test_the_pyfunc_of_a_lengthened_run_has_the_new_predictions(tmp_path):
    import mlflow.pyfunc

    tables = []
    for epochs in (1, 20):
        result = dist_dignn.train(small_data(), out=tmp_path / "run", resume=True, hidden=8, epochs=epochs)
        logged = client().download_artifacts(result.mlflow_run_id, "model", str(tmp_path))
        tables.append(mlflow.pyfunc.load_model(logged).predict([5, 3]))
        assert tables[-1].equals(dist_dignn.load(result.out).predict().take([5, 3]).to_pandas())
    assert not tables[0].equals(tables[1])


def test_predict_takes_mlflows_addresses(finished, cli, tmp_path):
    result = finished[2]
    client().set_registered_model_alias("churn", "champion", "1")
    expected, run_id = dist_dignn.load(result.out).predict().to_pandas(), result.mlflow_run_id
    for address in (f"runs:/{run_id}", f"runs:/{run_id}/model", "models:/churn/1", "models:/churn@champion"):
        assert cli("predict", address, "--out", tmp_path / "p.parquet")[::2] == (0, "")
        assert pd.read_parquet(tmp_path / "p.parquet").equals(expected)
    for address in ("models:/churn/9", "runs:/nothing/model", "runs:/"):
        with pytest.raises(InputError, match="Cannot get"):
            dist_dignn.load(address)


def test_a_finished_run_can_be_registered_later_and_only_once(tmp_path):
    for name in (None, "later", "later"):
        dist_dignn.train(small_data(), out=tmp_path, resume=True, hidden=8, epochs=1, registered_model=name)
    assert len(client().search_model_versions("name = 'later'")) == 1


def test_the_report_escapes_the_users_text_and_counts_the_test_nodes(finished):
    _, nodes, result = finished
    page = Path(result.out, "report.html").read_text()
    assert "<img src=x>" not in page and "<i>" not in page and "&lt;img src=x&gt;" in page
    words = [text.text for text in ElementTree.parse(Path(result.out, "figures/confusion.svg")).iterfind(".//{*}text")]
    tested = dist_dignn.load(result.out).predict().to_pandas().assign(true=nodes["label"]).query("split == 'test'")
    counts = pd.crosstab(tested["true"], tested["prediction"]).to_numpy()
    assert set(CLASSES.values()) <= set(words) and [word for word in words if word.isdigit()] == list(
        map(str, counts[counts > 0])
    )


def test_report_works_on_a_run_that_was_cut_off_and_without_its_store(finished, cli, tmp_path, monkeypatch):
    out = shutil.copytree(finished[2].out, tmp_path / "run", ignore=shutil.ignore_patterns("re*", "details.json"))
    (out / "metrics.jsonl").write_text((out / "metrics.jsonl").read_text()[:-30])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    status, path, said = cli("report", out)
    assert status == 0 and "It has not finished" in Path(path.strip()).read_text() and "is not logged to MLflow" in said
    assert "holds neither a run nor a sweep" in cli("report", tmp_path)[2]


def time_of_a_step(group, job):
    def late(*arguments, loss=steps.local_loss):
        time.sleep(0.4 * group.rank)
        return loss(*arguments)

    with patch.object(steps, "local_loss", late):
        run_trial(job, group, torch.device("cpu"), listener := Listener())
    return listener.events[-1].metrics


def test_time_spent_on_a_late_worker_counts_as_waiting(make_job, workers):
    alone = time_of_a_step(Group(), make_job(small_data(), epochs=1))
    assert (alone["halo_seconds"], alone["waiting_seconds"]) == (0, 0)
    spent = workers(2).call(time_of_a_step, make_job(small_data(), 2, epochs=2))[0]
    parts = [spent[f"{name}_seconds"] for name in ("compute", "halo", "waiting")]
    assert sum(parts) == pytest.approx(spent["seconds_per_step"]) and parts[1] > 0 and parts[2] > 0.05
