"""A graph, its shards, checkpoints and results on ``s3://``, against a SeaweedFS server on loopback."""

import contextlib
import json
import shutil

import pytest
from pyarrow import fs

from dist_dignn.storage import Location
from tests.support.network import free_port
from tests.support.processes import COMMAND, background, fails, listens, run, succeeds, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, options, undisturbed_losses


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs weed on PATH, from conda-forge's seaweedfs")
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "test", "secretKey": "test-secret"}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = {**ports, "ip": "127.0.0.1", "dir": folder, "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    flags |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 16, "volume.max": 32}
    flags |= {"filer.localSocket": folder / "f", "s3.localSocket": folder / "s", "volume.minFreeSpace": "10MiB"}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test-secret", "ENDPOINT_URL": endpoint}
    environment |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    server = background(
        "weed", "server", "-s3", *(f"-{k}={v}" for k, v in flags.items()), log=folder / "log", cwd=folder
    )
    with server, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(f"AWS_{name}", value)
        wait_until(lambda: listens(ports["s3.port"]))

        def takes_objects():
            with contextlib.suppress(OSError):
                fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True).create_dir(
                    "graphs"
                )
                Location("s3://graphs/ready").write_bytes(b"x" * 5000)
                return True

        wait_until(takes_objects)
        yield Location("s3://graphs")


def test_a_run_lives_and_resumes_on_s3(bucket, demo_graph, cli, tmp_path):
    graph, out = bucket / "graph", bucket / "runs/first"
    assert cli("generate", "--nodes", 500, "--edges", 4000, "--out", graph)[0] == 0
    arguments = ["train", graph, "--out", out, "--resume", *options(LONG_RUN)]
    succeeds(
        run(*COMMAND, *arguments, "--epochs", 2, "--workers", 2, cwd=tmp_path, env={"DIST_DIGNN_CACHE": str(tmp_path)})
    )
    assert not list(tmp_path.iterdir())
    (shards,) = (graph / "partitions").children()
    assert (shards / "shard-1.arrow").is_file() and (out / "model/rows-1-0.safetensors").is_file()

    status, _, said = cli(*arguments, "--epochs", 5)
    assert status == 0 and "Resuming from step 8 of split 0" in said
    assert_recorded_once(out, undisturbed_losses(demo_graph, epochs=5))
    assert [child.name for child in (out / "checkpoints").children() if child.name.isdigit()] == ["000003", "000004"]
    assert "already holds a run" in cli("train", graph, "--out", out)[2]


def test_wrong_credentials_are_not_mistaken_for_damage(bucket):
    fails(run(*COMMAND, "info", bucket / "graph", env={"AWS_SECRET_ACCESS_KEY": "wrong"}), "ACCESS_DENIED")


def test_a_failed_upload_leaves_no_new_object_and_deletes_no_old_one(bucket):
    (bucket / "old").write_bytes(b"old")
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt), (bucket / name).create():
            raise KeyboardInterrupt
    assert (bucket / "old").exists() and not (bucket / "new").exists()
