import itertools
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.network import isolate

isolate()
# Two test processes and their workers share the cores, so an idle thread must not spin.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
USERS_VARIABLES = "RAY_", "AWS_", "GOOGLE_", "CLOUD_STORAGE_", "DIST_DIGNN_HOME", "DIST_DIGNN_CACHE", "MLFLOW_TRACKING_"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test sees the user's caches, MLflow store, cluster or credentials, and nothing calls out."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(USERS_VARIABLES):
                patch.delenv(name)
        for name, value in {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_GRAFANA_HOST": "DISABLED",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "SPT_NOENV": "1",
            "RAY_worker_niceness": "0",  # By default Ray's workers yield the cores to the other test process.
        }.items():
            patch.setenv(name, value)
        yield home


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("DIST_DIGNN_DATA"):
        pytest.skip("DIST_DIGNN_DATA is not set")
    root = Path(os.environ["DIST_DIGNN_DATA"]).absolute()
    # A data set that is missing would be downloaded.
    assert root.is_dir(), f"DIST_DIGNN_DATA is {root}, which is not a folder"
    return root


@pytest.fixture
def cache(tmp_path):
    from dist_dignn.storage import Location

    return Location.of(tmp_path / "cache")


@pytest.fixture(scope="session")
def workers(tmp_path_factory):
    """``workers(k).call(function, ...)`` runs on k real processes."""
    from tests.support.workers import Workers

    started = {}

    def of_size(size):
        if size not in started:
            started[size] = Workers(size, tmp_path_factory.mktemp("workers"))
        return started[size]

    yield of_size
    for pool in started.values():
        pool.close()


@pytest.fixture
def make_job(tmp_path, cache):
    """A job with a folder of its own. ``owners`` takes the partitioner's place."""
    from dist_dignn.config import Config
    from dist_dignn.data.sources import open_graph
    from dist_dignn.job import Job
    from dist_dignn.partition import ensure_partition, ensure_regions
    from dist_dignn.partition.shards import Partition, PartitionInfo, write_shard
    from dist_dignn.planning.defaults import fit_to_graph
    from dist_dignn.storage import Location
    from dist_dignn.tasks import PAIR_TASKS, with_task

    numbers = itertools.count()

    def make(graph, parts=1, owners=None, **values):
        config = Config.checked({"encoder": "mlp", "hidden": 8, "epochs": 8, "workers": parts, **values})
        store, config = with_task(
            open_graph(graph, cache, task=None if config.task in PAIR_TASKS else config.task), config
        )
        out = Location.of(tmp_path / f"run-{next(numbers)}")
        if owners is None:
            partition = ensure_partition(store, parts, cache)
        else:
            shards = [write_shard(store, owners, part, out / "shards") for part in range(parts)]
            partition = Partition(
                out / "shards", PartitionInfo(graph=store.info, method="given", shards=shards), store=store
            )
        config = fit_to_graph(config, store.info)
        regions = ensure_regions(store, cache) if config.sampler == "parts" else None
        return Job(config, replace(partition, regions=regions), out)

    return make


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit status, standard output and standard error."""
    from dist_dignn.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dist-dignn", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def demo_graph(tmp_path_factory):
    """The path of a small graph store with 250 training nodes."""
    from dist_dignn.data.generate import Recipe, generate
    from dist_dignn.data.store import write_store
    from dist_dignn.storage import Location

    return write_store(
        generate(Recipe(nodes=500, edges=4000)), Location.of(tmp_path_factory.mktemp("graph"))
    ).location.uri


@pytest.fixture
def imported(tmp_path):
    """``imported(edges, nodes, features, **options)`` runs the import."""
    from tests.support.tables import importer

    return importer(tmp_path)
