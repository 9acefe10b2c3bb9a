"""A graph, its shards, checkpoints and results on ``s3://`` (SeaweedFS) and ``gs://`` (an emulator), on loopback."""

import contextlib
import json
import os
import pickle
import shutil
import sys

import pyarrow.parquet
import pytest
import requests
from pyarrow import fs

import dist_dignn
from dist_dignn import storage
from dist_dignn.errors import DamagedError
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.store import GraphStore, write_batches, write_store
from dist_dignn.partition import ensure_partition
from dist_dignn.storage import Location
from tests.support.large_tables import write_tables
from tests.support.network import free_port
from tests.support.processes import COMMAND, REPOSITORY, background, fails, listens, run, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, options, undisturbed_losses
from tests.support.tracking import client

STORE_VARIABLES = "AWS_", "CLOUD_STORAGE_", "GOOGLE_", "no_proxy"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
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


@pytest.fixture(scope="module")
def gcs_endpoint(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("gcs") / "log"
    server = background(sys.executable, REPOSITORY / "tests/support/gcs_emulator.py", port, log=log)
    with server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", endpoint := f"http://127.0.0.1:{port}")
        # A client that looked for credentials would fail on this file, before it came to a metadata address.
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(log.with_name("missing.json")))
        patch.setenv("no_proxy", "*")
        wait_until(lambda: listens(port))
        yield endpoint


@pytest.fixture
def gs(gcs_endpoint):
    return Location("gs://graphs")


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def refuse(gcs_endpoint, monkeypatch):
    """``refuse(status, pattern)`` has the emulator fail the requests that match. Clients give up at once."""

    def order(status, pattern):
        requests.get(f"{gcs_endpoint}/refuse", {"status": status, "pattern": pattern}).raise_for_status()

    monkeypatch.setattr(storage, "GCS_RETRY_S", 0.2)
    storage._bucket.cache_clear()
    yield order
    order(200, "nothing")
    storage._bucket.cache_clear()


def test_a_run_trains_resumes_and_predicts_in_a_bucket(bucket, demo_graph, ray_address, cli, tmp_path, monkeypatch):
    graph, out = bucket / "graph", bucket / "runs/first"
    assert cli("generate", "--nodes", 500, "--edges", 4000, "--out", graph)[0] == 0
    arguments = ["train", graph, "--out", out, "--resume", *options(LONG_RUN)]
    of_the_store = {name: value for name, value in os.environ.items() if name.startswith(STORE_VARIABLES)}
    with monkeypatch.context() as job:
        job.chdir(tmp_path)
        job.setenv("DIST_DIGNN_CACHE", str(tmp_path))
        # As `ray job submit` passes on a runtime environment.
        job.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": {"env_vars": of_the_store}}))
        status, _, said = cli(*arguments, "--epochs", 2, "--workers", 2, "--address", ray_address)
    assert status == 0, said
    assert not list(tmp_path.iterdir())
    (shards,) = (graph / "partitions").children()
    assert (shards / "shard-1.arrow").is_file() and (out / "model/rows-1-0.safetensors").is_file()

    status, _, said = cli(*arguments, "--epochs", 5)
    assert status == 0 and "Resuming from step 8 of split 0" in said
    run_id = assert_recorded_once(out, undisturbed_losses(demo_graph, epochs=5))
    assert "model/weights.safetensors" in [file.path for file in client().list_artifacts(run_id, "model")]
    assert [child.name for child in (out / "checkpoints").children() if child.name.isdigit()] == ["000003", "000004"]
    assert "already holds a run" in cli("train", graph, "--out", out)[2]

    assert cli("predict", out, "--out", f"{bucket}/parts/")[0] == 0
    assert [child.name for child in (bucket / "parts").children()] == ["_SUCCESS", "part-00000-00000.parquet"]
    assert cli("predict", out, "--out", bucket / "predictions.parquet")[0] == 0
    with (bucket / "predictions.parquet").open() as file:
        predicted = pyarrow.parquet.ParquetFile(file).read()
    assert len(predicted) == 500
    assert predicted["prediction"] == dist_dignn.load(f"runs:/{run_id}").predict(demo_graph)["prediction"]


@pytest.fixture(params=["local", "s3", "gs"])
def folder(request, tmp_path):
    return Location.of(tmp_path) if request.param == "local" else request.getfixturevalue(request.param) / tmp_path.name


def test_folders_are_listed_and_removed_alike_everywhere(folder):
    for name in ("a/deep/er/file", "a/file", "a/.hidden", "ab"):
        (folder / name).write_bytes(name.encode())
    filesystem, path = (folder / "a/marked").resolve()
    pickle.loads(pickle.dumps(filesystem)).create_dir(path)  # As Ray does, on a worker.
    assert [child.name for child in (folder / "a").children()] == [".hidden", "deep", "file", "marked"]
    assert (folder / "a/deep").holds_other_than(".")
    assert (folder / "a/deep/new/newer").nearest() == folder / "a/deep"
    (folder / "a/deep/new").check_writable()
    for name in ("a/deep", "a/deep", "a/marked", "a/file", "a/file", "missing/folder"):
        (folder / name).remove()
        assert not (folder / name).exists()
    assert (folder / "missing").children() == []
    assert (folder / "a").children() == [folder / "a/.hidden"]
    assert (folder / "ab").read_bytes() == b"ab"
    with pytest.raises(FileNotFoundError):
        (folder / "missing").read_bytes()


def test_a_failed_write_leaves_no_new_file_and_changes_no_old_one(folder):
    (folder / "old").write_bytes(b"old")
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt), (folder / name).create() as file:
            file.write(b"half")
            raise KeyboardInterrupt
    assert folder.children() == [folder / "old"]
    assert (folder / "old").read_bytes() == b"old"


def test_an_import_reads_and_writes_there_and_a_shard_is_mapped(folder, cli, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(storage, "COPIED_FROM", 1000)
    write_tables(tables := tmp_path_factory.mktemp("tables"), 500, 3000, labelled=1, rows_a_file=1000)
    for file in tables.glob("*/*"):
        (folder / file.parent.name / file.name).write_bytes(file.read_bytes())
    stores = []
    for place in (folder, Location.of(tables)):
        assert cli("import", "--edges", place / "edges", "--nodes", place / "nodes", "--out", place / "G")[0] == 0
        stores.append(GraphStore.open(place / "G"))
    assert stores[0].info.fingerprint == stores[1].info.fingerprint and len((folder / "G").children()) == 4
    partition = ensure_partition(stores[0], 2, folder)
    assert sum(len(partition.load(part).ids) for part in (0, 1)) == 500
    assert isinstance((partition.location / "shard-0.arrow").open(mapped=True), pyarrow.MemoryMappedFile)


def small_store(location):
    return write_store(generate(Recipe(nodes=50, edges=200)), location)


def test_a_missing_file_is_damage(folder):
    store = small_store(folder)
    (folder / store.info.file).remove()
    with pytest.raises(DamagedError, match="arrow is missing"):
        list(store.blocks())


def test_wrong_credentials_are_not_mistaken_for_damage(s3):
    fails(run(*COMMAND, "info", s3 / "graph", env={"AWS_SECRET_ACCESS_KEY": "wrong"}), "ACCESS_DENIED")


@pytest.mark.parametrize(
    ("status", "pattern", "cause"),
    [
        (403, "GET", "PERMISSION_DENIED: Refused"),
        (400, "GET", "INVALID_ARGUMENT: Refused"),
        (503, "GET", "UNAVAILABLE: Refused"),
        (403, "json.*alt=media", "the store does not send it"),
        (403, "arrow.*alt=media", "the store does not send it"),
        (400, "alt=media.*bytes=", "INVALID_ARGUMENT: Refused"),
    ],
)
def test_a_refused_read_on_gcs_is_neither_absence_nor_damage(status, pattern, cause, gs, refuse):
    store = small_store(gs / "refused")
    refuse(status, pattern)
    with pytest.raises(OSError, match=f"^Cannot use gs://graphs/refused/.*: {cause}") as caught:
        list(GraphStore.open(store.location).blocks())
    assert not isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize("rows", [1, 100_000])
def test_a_refused_upload_to_gcs_is_said(rows, gs, refuse):
    refuse(400, "PUT")
    with pytest.raises(OSError, match=r"^Cannot use gs://graphs/upload: INVALID_ARGUMENT: Refused"):
        write_batches(gs / "upload", [pyarrow.record_batch({"id": range(rows)})] * 2)


def test_commands_say_why_gcs_cannot_be_used(gs, refuse, cli, monkeypatch):
    generate_to = "generate", "--nodes", 50, "--edges", 200, "--out"
    assert "gs://no-such-bucket is not a writable folder" in cli(*generate_to, "gs://no-such-bucket/graph")[2]
    refuse(403, "POST")
    assert "gs://graphs is not a writable folder" in cli(*generate_to, gs / "read-only")[2]
    monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    status, _, said = cli("info", "gs://down/graph")
    assert status == 1 and said.startswith("Error: Cannot use gs://down/graph: UNAVAILABLE")
