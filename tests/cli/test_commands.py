import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.network import free_port
from tests.support.processes import COMMAND, run, succeeds


@pytest.fixture
def graph(cli, tmp_path):
    assert cli("generate", "--nodes", 400, "--edges", 3000, "--classes", 3, "--out", tmp_path / "g")[0] == 0
    return tmp_path / "g"


def test_info_and_partition_describe_a_generated_graph(cli, graph):
    status, facts, _ = cli("info", graph)
    assert (
        status == 0
        and "3,000 (undirected, unweighted; 0 self-loops)" in facts
        and "3 (0: 133, 1: 133, 2: 134)" in facts
    )
    status, table, _ = cli("partition", graph, "--parts", 2)
    rows = [[int(cell.replace(",", "")) for cell in line.split()[:4]] for line in table.splitlines()[1:3]]
    assert status == 0 and [sum(column) for column in zip(*rows, strict=True)][1:3] == [400, 6000]
    assert "of the edges" in table and "by nodes" in table


def test_info_says_which_layout_the_workers_would_take(cli, tmp_path):
    def layout(graph, *options):
        status, facts, _ = cli("info", graph, *options)
        assert status == 0
        return facts.partition("\nlayout")[2].strip()

    social, roads = tmp_path / "social", tmp_path / "roads"
    cli("generate", "--nodes", 3000, "--edges", 30_000, "--out", social)
    cli("generate", "--kind", "roads", "--nodes", 3000, "--out", roads)
    unsplit = layout(social, "--workers", 3)
    assert unsplit.startswith("channels on 3 workers: a halo holds") and not (social / "partitions").exists()
    cli("partition", social, "--parts", 3)
    assert layout(social, "--workers", 3) == unsplit
    assert layout(roads).startswith("rows on 2 workers: a halo holds 0%") and not layout(roads, "--workers", 1)


def test_a_log_gets_plain_lines(cli, graph, tmp_path):
    status, summary, log = cli("train", graph, "--out", tmp_path / "r", "--epochs", 3, "--set", "hidden=8")
    result = json.loads((tmp_path / "r/result.json").read_text())
    assert status == 0 and f"test accuracy  {result['test']:.4f}" in summary
    assert "epoch 3/3  loss" in log and "\x1b" not in log and "\r" not in log


LISTING_MODULES = """
import atexit, pathlib, sys
atexit.register(lambda: pathlib.Path({file!r}).write_text(" ".join(sys.modules)))
from dist_dignn.cli import main
main()
"""


@pytest.fixture(scope="module")
def plain_run(demo_graph, tmp_path_factory):
    """One worker in a new process: what its terminal has shown, and the modules in the order of their import."""
    folder = tmp_path_factory.mktemp("plain")
    ours, theirs = pty.openpty()
    script = LISTING_MODULES.format(file=str(folder / "modules"))
    command = [sys.executable, "-c", script, "train", demo_graph, "--out", folder / "r", "--epochs", "3"]
    with subprocess.Popen(command, stderr=theirs, stdout=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    assert process.returncode == 0, screen.decode()
    return screen.decode(), (folder / "modules").read_text().split()


def test_a_terminal_gets_a_bar(plain_run):
    screen, _ = plain_run
    assert "━" in screen
    assert "3/3" in screen


def test_a_plain_run_imports_no_heavy_module_that_it_does_not_need(plain_run):
    _, modules = plain_run
    unneeded = {"ray", "optuna", "torch._dynamo", "torch_geometric", "pyarrow.dataset", "scipy.io"}
    assert unneeded & set(modules) == set()
    # The recorder is imported just before training. Calibration and the report come after it.
    before_training = modules[: modules.index("dist_dignn.report.recorder")]
    assert {"scipy.optimize", "scipy.stats", "sklearn", "matplotlib"} & set(before_training) == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epoch", 3], "--epochs"),
        (["--set", "hiden=3"], "Did you mean 'hidden'?"),
        (["--set", "hidden"], "--set takes KEY=VALUE"),
        (["--set", "out=x"], "Unknown setting 'out'"),
        (["--workers", 0], "greater than or equal to 1"),
        (["--config", "nowhere.yaml"], "Cannot read the config file"),
        (["--set", "lr=1e30"], "NaN or infinite at step 1"),
        (["--address", "127.0.0.1:{port}"], "Cannot join a Ray cluster"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(arguments, message, cli, graph, tmp_path):
    status, _, said = cli(
        "train", graph, "--out", tmp_path / "r", *(str(a).format(port=free_port()) for a in arguments)
    )
    assert status != 0 and message in said and "Traceback" not in said


def test_an_ascii_log_takes_any_name(tmp_path):
    arguments = ["generate", "--nodes", 10, "--edges", 5, "--out", tmp_path / "café"]
    assert "caf\\xe9" in succeeds(run(*COMMAND, *arguments, env={"PYTHONIOENCODING": "ascii"})).stdout


def test_help_loads_nothing_heavy():
    finished = succeeds(run(sys.executable, "-X", "importtime", *COMMAND[1:], "train", "--help"))
    assert "--workers" in finished.stdout
    assert not {"torch", "numpy", "ray", "mlflow"} & {
        line.split("|")[-1].strip() for line in finished.stderr.splitlines()
    }
