import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.network import isolate

isolate()
# Two test processes and their workers share the cores, so an idle thread must not spin.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
BLANK_SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
USERS_VARIABLES = "RAY_", "AWS_", "GOOGLE_", "CLOUD_STORAGE_", "DIST_DIGNN_HOME", "DIST_DIGNN_CACHE", "MLFLOW_TRACKING_"


def pytest_addoption(parser):
    parser.addoption(
        "--device", default="cuda", help="where the tests in tests/gpu run; `cpu` tries them without a GPU"
    )


def pytest_configure():
    if find_spec("hypothesis"):  # tests/gpu runs without it.
        from hypothesis import HealthCheck, settings

        seeded = {"derandomize": True, "database": None, "deadline": None, "max_examples": 30}
        settings.register_profile("seeded", suppress_health_check=list(HealthCheck), **seeded)
        settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the two test processes end together."""
    items.sort(key=lambda item: item.path.parent.name != "training")


def pytest_collection_finish():
    """A full collection of garbage would otherwise walk the imported libraries, for half a second each time."""
    gc.freeze()


def pytest_runtest_setup(item):
    on_the_cpu = "device" in item.fixturenames and item.config.getoption("device") == "cpu"
    if item.get_closest_marker("gpu") and not on_the_cpu:
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture
def device(request):
    import torch

    return torch.device(request.config.getoption("device"))


@pytest.fixture(scope="module", autouse=True)
def blank_figures(request):
    """Most of a small run's time goes to saving its report's figures. They are plotted, but saved as blank images.

    A module with the mark ``figures`` gets the real ones.
    """
    if request.node.get_closest_marker("figures") or not find_spec("matplotlib"):
        yield
        return
    with patch("matplotlib.figure.Figure.savefig", lambda figure, file, **options: file.write(BLANK_SVG)):
        yield


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test sees the user's caches, MLflow store, cluster or credentials, and nothing calls out."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as environment:
        for name in list(os.environ):
            if name.startswith(USERS_VARIABLES):
                environment.delenv(name)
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
            environment.setenv(name, value)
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
    """``make_job(graph, parts, owners, **settings)`` is a job with a folder of its own."""
    from tests.support.jobs import job_maker

    return job_maker(tmp_path, cache)


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """``reference(case)`` is the run of one worker on the CPU. The test processes train it once between them."""
    from tests.support.parity import references

    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own
    return references(shared / "references")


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
    from dist_dignn.graph.generate import Recipe, generate
    from dist_dignn.graph.store import write_store
    from dist_dignn.storage import Location

    return write_store(
        generate(Recipe(nodes=500, edges=4000)), Location.of(tmp_path_factory.mktemp("graph"))
    ).location.uri


@pytest.fixture
def imported(tmp_path):
    """``imported(edges, nodes, features, **options)`` runs the import."""
    from tests.support.tables import importer

    return importer(tmp_path)
