"""The files of ``jobs/`` and ``cluster/``, as far as they can be checked without a cloud."""

import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest
import ray.dashboard.modules.job.cli
import typer
import yaml
from ray.autoscaler._private.command_runner import DockerCommandRunner
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv

from dist_dignn import api
from dist_dignn.cli import app
from dist_dignn.graph.sources import data_set_name
from dist_dignn.tuning.space import parse_space
from dist_dignn.yaml_files import read_config
from tests.support.jobs import commands_of, preset_plan
from tests.support.processes import REPOSITORY

JOBS = sorted(path for path in (REPOSITORY / "jobs").glob("*.yaml") if path.stem not in ("runtime-env", "space"))
LAUNCHERS = sorted((REPOSITORY / "cluster").glob("*.yaml"))


def load(path):
    return yaml.safe_load((REPOSITORY / path).read_text())


@pytest.fixture
def parsed(cli, monkeypatch):
    """What the real command line makes of these words, down to the settings and the space."""
    monkeypatch.chdir(REPOSITORY)

    def stop_before_training(graph, *, out, config, resume, space=None, trials=None, time_budget=None, **settings):
        assert data_set_name(graph) or graph.startswith("/shared/")
        found.config, found.resume = preset_plan(data_set_name(graph), config, **settings), resume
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
        if (name := submitted["entrypoint"][3]) in ("import", "predict", "serve"):
            typer.main.get_command(app).commands[name].make_context(name, list(submitted["entrypoint"][4:]))
            continue
        assert parsed(list(submitted["entrypoint"])).config.experiment == load(path)["experiment"]


@pytest.mark.parametrize("path", LAUNCHERS, ids=lambda path: path.stem)
def test_launcher_configs_pass_rays_schema_and_expose_nothing(path):
    config = prepare_config(load(path))
    validate_config(config)
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "0.0.0.0" not in str(config) and not config["setup_commands"] and len(LAUNCHERS) == 3
    with pytest.raises(Exception, match="max_wokers"):
        validate_config({**config, "max_wokers": 1})


def docker_run(path, *, as_head, runtimes):
    """The command with which Ray starts the container on a host that has 32 GiB free and these runtimes."""
    answers = {".Runtimes": runtimes, "command -v": "docker", ".Config.Env": "[]", "meminfo": "MemAvailable: 33554432"}
    commands = []

    def run_on_host(command, **_):
        commands.append(command)
        return next((answer for question, answer in answers.items() if question in command), "").encode()

    runner = DockerCommandRunner(
        prepare_config(load(path))["docker"],
        auth_config={"ssh_user": "ubuntu"},
        cluster_name="test",
        **dict.fromkeys(["log_prefix", "node_id", "provider", "process_runner", "use_internal_ip"]),
    )
    runner.ssh_command_runner.run = run_on_host
    runner.run_init(as_head=as_head, file_mounts={}, sync_run_yet=True)
    [command] = [command for command in commands if command.startswith("docker run")]
    return command


@pytest.mark.parametrize("path", ["cluster/aws.yaml", "cluster/gcp.yaml"])
def test_cloud_workers_get_their_gpus_even_where_ray_finds_no_nvidia_runtime(path):
    assert "--gpus all" in docker_run(path, as_head=False, runtimes="runc")
    assert "--gpus" not in docker_run(path, as_head=True, runtimes="runc")


@pytest.mark.parametrize("path", LAUNCHERS, ids=lambda path: path.stem)
def test_ray_adds_the_nvidia_runtime_and_shared_memory_for_its_object_store(path):
    command = docker_run(path, as_head=False, runtimes="runc nvidia-container-runtime")
    assert "--runtime=nvidia" in command
    assert float(re.search(r"--shm-size='(.*?)b'", command)[1]) > 0.3 * 32 * 2**30


def test_own_machines_need_no_gpu():
    command = docker_run("cluster/on-premises.yaml", as_head=False, runtimes="runc")
    assert "--gpus" not in command and "--runtime" not in command


def test_every_aws_node_names_an_image_and_a_role_in_place_of_rays_defaults():
    head, gpu = (node["node_config"] for node in load("cluster/aws.yaml")["available_node_types"].values())
    for node in (head, gpu):
        assert node["ImageId"].startswith("resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu")
        assert "IamInstanceProfile" in node


def test_gcp_nodes_boot_with_driver_580_from_a_disk_in_their_zone_and_install_docker():
    config = load("cluster/gcp.yaml")
    for node in config["available_node_types"].values():
        disk = node["node_config"]["disks"][0]["initializeParams"]
        assert int(disk["sourceImage"].rpartition("-nvidia-")[2]) >= 580
        assert disk["diskType"] == f"zones/{config['provider']['availability_zone']}/diskTypes/pd-balanced"
    script = "\n".join(config["initialization_commands"])
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert re.findall(r"install --yes (\S+)", script) == ["nvidia-container-toolkit", "docker.io"]


def test_the_image_finds_the_driver_and_has_the_tools_of_ray_and_triton():
    last_stage = (REPOSITORY / "cluster/Dockerfile").read_text().rpartition("\nFROM ")[2]
    env = dict(pair.split("=") for line in re.findall(r"^ENV (.*)", last_stage, re.M) for pair in line.split())
    assert env["NVIDIA_VISIBLE_DEVICES"] == "all"
    assert {"compute", "utility"} <= set(env["NVIDIA_DRIVER_CAPABILITIES"].split(","))
    assert "/usr/local/nvidia/lib64" in env["LD_LIBRARY_PATH"].split(":")
    assert {"$PATH", "/usr/local/nvidia/bin"} <= set(env["PATH"].split(":"))
    installed = re.search(r"apt-get install (.*)", last_stage)[1].split()
    assert {"gcc", "libc6-dev", "openssh-client", "rsync", "wget"} <= set(installed)


def test_the_kuberay_jobs_command_parses(parsed):
    job = load("cluster/kuberay/rayjob.yaml")["spec"]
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
