"""One Ray cluster serves every test that neither kills it nor needs one of another shape."""

import tempfile

import pytest

from tests.support.network import free_port
from tests.support.processes import REPOSITORY, background, listens, wait_until

LONGEST = ["shared-cluster", "test_two_nodes", "test_failures", "test_three_workers", "test_autoscaling"]
"""These groups start first, so that the two test processes end together."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The files that use the shared cluster run in one test process, so that it starts once."""
    sharing = {item.path for item in items if "ray_address" in item.fixturenames}
    groups = {item: "shared-cluster" if item.path in sharing else item.path.stem for item in items}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: LONGEST.index(groups[item]) if groups[item] in LONGEST else len(LONGEST))


@pytest.fixture(scope="session")
def ray_address(tmp_path_factory):
    """Of the cluster of ``cluster/local.sh``, with two CPUs and one logical GPU, which PyTorch does not see."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    dashboard = free_port()
    agent = free_port()
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        ports = ["--port", port, "--dashboard-port", dashboard, "--dashboard-agent-listen-port", agent]
        command = [REPOSITORY / "cluster/local.sh", "--num-cpus", 2, "--num-gpus", 1, "--temp-dir", temp, *ports]
        with background(*command, log=tmp_path_factory.mktemp("cluster") / "log", env={"TEST_MARK": address}):
            wait_until(lambda: listens(dashboard) and listens(agent))
            yield address


@pytest.fixture
def on_cluster(ray_address, monkeypatch):
    """Every run of the test joins the shared cluster, as under `ray job submit`."""
    monkeypatch.setenv("RAY_ADDRESS", ray_address)
