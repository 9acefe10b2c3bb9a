"""Ray Train's workers on the shared cluster."""

import json
import signal
from pathlib import Path

import pandas as pd
import pytest

import dist_dignn
from tests.support.graphs import make_read_only, write_penn94
from tests.support.processes import COMMAND, background, ray_workers, wait_until
from tests.support.runs import LONG_RUN, epochs_done, options
from tests.support.shop import schema_of, shop


@pytest.mark.usefixtures("on_cluster")
def test_penn94_trains_at_its_real_size_from_a_read_only_root(tmp_path, capsys):
    root = tmp_path / "root"
    write_penn94(root, 41_554, 1_362_229)
    before = make_read_only(root)
    result = dist_dignn.train("penn94", workers=2, gpus=0, epochs=3, data_root=root)
    config = json.loads(Path(result.out, "run.json").read_text())["config"]
    assert (config["preset"], config["encoder"], config["mu"]) == ("penn94", "table", 20)
    assert len(result.peak_rss_mib) == 2
    assert max(result.peak_rss_mib) < 2048
    assert "41,554 nodes, 1,362,229 edges" in capsys.readouterr().err
    assert sorted(root.rglob("*")) == before


def test_predict_on_two_workers_writes_what_one_would(demo_graph, ray_address):
    model = dist_dignn.load(dist_dignn.train(demo_graph, encoder="linkx", dtype="float64", hidden=8, epochs=3).out)
    two = model.predict(embeddings=True, workers=2, gpus=0, address=ray_address).to_pandas()
    pd.testing.assert_frame_equal(two, model.predict(embeddings=True).to_pandas(), atol=1e-6)


def test_a_schema_is_imported_and_tuned_on_the_cluster(ray_address, tmp_path):
    tables = shop(40)
    for name, rows in tables.items():
        rows.to_parquet(tmp_path / f"{name}.parquet")
    schema = schema_of({name: tmp_path / f"{name}.parquet" for name in tables})
    alone = dist_dignn.import_graph(schema=schema, out=tmp_path / "alone", quiet=True)
    shared = dist_dignn.import_graph(schema=schema, out=tmp_path / "shared", workers=2, address=ray_address, quiet=True)
    result = dist_dignn.tune(shared, trials=1, workers=2, gpus=0, epochs=2, hidden=8, address=ray_address, quiet=True)
    model = dist_dignn.load(result.out)
    assert model.predict(alone).equals(model.predict(shared))


@pytest.mark.usefixtures("on_cluster")
def test_one_workers_error_reaches_the_user_without_a_traceback(cli, tmp_path):
    cli("generate", "--nodes", 100, "--edges", 300, "--out", tmp_path / "g")
    cli("partition", tmp_path / "g", "--parts", 2)
    next(tmp_path.rglob("shard-1.arrow")).write_bytes(b"rubbish")
    status, _, said = cli("train", tmp_path / "g", "--workers", 2, "--out", tmp_path / "run")
    assert status == 1
    assert "is damaged (shard-1.arrow" in said
    assert "Traceback" not in said


def test_a_worker_that_freezes_is_timed_out(demo_graph, ray_address, tmp_path):
    out, settings = tmp_path / "run", LONG_RUN | {"timeout": 15, "max_failures": 0, "epochs": 10_000, "workers": 2}
    settings["backend"] = "torch"  # A worker that compiles kernels would keep the other waiting too.
    command = [*COMMAND, "train", demo_graph, "--out", out, "--address", ray_address, *options(settings)]
    with background(*command, log=tmp_path / "log") as driver:
        wait_until(lambda: epochs_done(out) >= 1, 300)
        ray_workers(ray_address)[0].send_signal(signal.SIGSTOP)
        assert driver.wait(200) == 1
    said = (tmp_path / "log").read_text()
    assert "The workers failed" in said and "Timed out" in said and "--resume" in said and "Traceback" not in said
