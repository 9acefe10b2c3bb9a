"""Real Ray Train workers on a Ray that the command starts for itself."""

import json

import pandas as pd
import psutil

import dist_dignn
from tests.support.graphs import make_read_only, write_penn94
from tests.support.processes import COMMAND, background, fails, marked_processes, run, wait_until


def test_penn94_at_its_real_size_runs_on_loopback_and_leaves_nothing_behind(tmp_path):
    write_penn94(tmp_path / "root", 41_554, 1_362_229)
    before, work = make_read_only(tmp_path / "root"), tmp_path / "work"
    work.mkdir()
    command = [
        *COMMAND,
        "train",
        "penn94",
        "--workers",
        2,
        "--epochs",
        8,
        "--data-root",
        tmp_path / "root",
        "--out",
        "run",
    ]
    with background(*command, log=tmp_path / "log", cwd=work, env={"TEST_MARK": str(tmp_path)}) as process:
        wait_until(lambda: (work / "run/metrics.jsonl").exists() or process.poll() is not None, 300)
        sockets = [s for member in marked_processes(str(tmp_path)) for s in member.net_connections()]
        assert process.wait(300) == 0, (tmp_path / "log").read_text()
    listening = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    result, config = (
        json.loads((work / "run/result.json").read_text()),
        json.loads((work / "run/run.json").read_text())["config"],
    )
    assert (config["preset"], config["encoder"], config["mu"]) == ("penn94", "table", 20)
    assert len(result["peak_rss_mib"]) == 2 and max(result["peak_rss_mib"]) < 2048
    assert "41,554 nodes, 1,362,229 edges" in (tmp_path / "log").read_text()
    assert sorted((tmp_path / "root").rglob("*")) == before
    assert [path.name for path in work.iterdir()] == ["run"]
    wait_until(lambda: not marked_processes(str(tmp_path)), 30)


def test_predict_on_two_ray_workers_writes_what_one_would(demo_graph, tmp_path):
    model = dist_dignn.load(dist_dignn.train(demo_graph, encoder="linkx", dtype="float64", hidden=8, epochs=3).out)
    one, two = (model.predict(embeddings=True, workers=size).to_pandas() for size in (1, 2))
    pd.testing.assert_frame_equal(two, one, atol=1e-6)


def test_one_workers_error_reaches_the_user_without_a_traceback(cli, tmp_path):
    cli("generate", "--nodes", 100, "--edges", 300, "--out", tmp_path / "g")
    cli("partition", tmp_path / "g", "--parts", 2)
    next(tmp_path.rglob("shard-1.arrow")).write_bytes(b"rubbish")
    fails(
        run(*COMMAND, "train", tmp_path / "g", "--workers", 2, "--out", tmp_path / "run"), "is damaged (shard-1.arrow"
    )
