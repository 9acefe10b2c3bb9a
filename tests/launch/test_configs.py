"""The files of ``jobs/`` and ``cluster/``, as far as they can be checked without a cloud."""

import shlex
from importlib.metadata import version
from types import SimpleNamespace

import pytest
import ray.dashboard.modules.job.cli
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv

from dist_dignn import api
from dist_dignn.config import read_config, resolve_config
from dist_dignn.data.sources import data_set_name
from dist_dignn.tuning.space import parse_space
from tests.support.jobs import commands_of
from tests.support.processes import REPOSITORY

JOBS = sorted(path for path in (REPOSITORY / "jobs").iterdir() if path.stem not in ("runtime-env", "space"))
LAUNCHERS = sorted((REPOSITORY / "cluster").glob("*.yaml"))


def load(path):
    return yaml.safe_load((REPOSITORY / path).read_text())


@pytest.fixture
def parsed(cli, monkeypatch):
    """What the real command line makes of these words, down to the settings and the space."""
    monkeypatch.chdir(REPOSITORY)

    def stop_before_training(graph, *, out, config, resume, space=None, trials=None, time_budget=None, **settings):
        assert data_set_name(graph)
        found.config, found.resume = resolve_config(data_set_name(graph), config, settings), resume
        found.space = space and parse_space(read_config(REPOSITORY / space), found.config, space)
        raise SystemExit(0)

    found = SimpleNamespace()
    for name in ("train", "tune"):
        monkeypatch.setattr(api, name, stop_before_training)

    def parse(words):
        assert words[:3] == ["python", "-m", "dist_dignn"]
        status, _, said = cli(*words[3:])
        assert status == 0, said
        return found

    return parse


@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.stem)
def test_every_jobs_command_parses_with_rays_command_line_and_with_ours(path, parsed):
    commands = commands_of(path, "/shared")
    assert commands
    for words in commands:
        assert words[:3] == ["ray", "job", "submit"]
        submitted = ray.dashboard.modules.job.cli.submit.make_context("submit", words[3:]).params
        assert RuntimeEnv(**load(submitted["runtime_env"]))["working_dir"] == "."
        assert parsed(list(submitted["entrypoint"])).config.experiment == load(path)["experiment"]


@pytest.mark.parametrize("path", LAUNCHERS, ids=lambda path: path.stem)
def test_launcher_configs_pass_rays_schema_and_expose_nothing(path):
    config = prepare_config(load(path))
    validate_config(config)
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "0.0.0.0" not in str(config) and not config["setup_commands"] and len(LAUNCHERS) == 3
    with pytest.raises(Exception, match="max_wokers"):
        validate_config({**config, "max_wokers": 1})


def test_kuberay_keeps_authentication_on_and_its_job_parses(parsed):
    job = load("cluster/kuberay/rayjob.yaml")["spec"]
    for spec in (load("cluster/kuberay/raycluster.yaml")["spec"], job["rayClusterSpec"]):
        assert (spec["authOptions"], spec["rayVersion"]) == ({"mode": "token"}, version("ray"))
        assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    found = parsed(shlex.split(job["entrypoint"].replace("/opt/dist-dignn/", "")))
    assert found.resume and found.config.gpus == 0.5 and "mu" in found.space


def test_the_image_copies_what_exists_and_mlflow_listens_on_loopback():
    copied = [
        line.split()[1:-1] for line in (REPOSITORY / "cluster/Dockerfile").read_text().splitlines() if "COPY" in line
    ]
    allowed = (REPOSITORY / "cluster/Dockerfile.dockerignore").read_text().split()
    assert copied and all((REPOSITORY / name).exists() and f"!{name}" in allowed for names in copied for name in names)
    services = load("cluster/mlflow/compose.yaml")["services"]
    assert services["mlflow"]["ports"] == ["${LISTEN:-127.0.0.1}:5000:5000"] and "ports" not in services["database"]
