"""The package, installed away from the checkout. Its dependencies are borrowed from this environment."""

import json
import shutil
import sys
import sysconfig

import pytest

from tests.support.graphs import write_penn94
from tests.support.processes import REPOSITORY, run, succeeds


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_trains_with_a_preset(source, tmp_path):
    project, venv = tmp_path / "project", tmp_path / "venv"
    shutil.copytree(
        REPOSITORY, project, ignore=shutil.ignore_patterns(".venv", ".tools", ".git", ".*_cache", "__pycache__", "runs")
    )
    if source == "wheel":
        succeeds(run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", project))
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."],
        ):
            succeeds(run("git", *step, cwd=project))
        target = f"git+{project.as_uri()}"
    succeeds(run(sys.executable, "-m", "venv", "--without-pip", venv))
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    succeeds(run(venv / "bin/python", "-m", "pip", "install", *options, target, cwd=tmp_path))
    shutil.rmtree(project)

    where = succeeds(run(venv / "bin/python", "-c", "import dist_dignn; print(dist_dignn.__file__)", cwd=tmp_path))
    assert where.stdout.startswith(str(packages))
    write_penn94(tmp_path / "root", 200, 1000)
    # The other tests cover the compiled kernels; compiling them again for each install would take half a minute.
    arguments = ["penn94", "--data-root", "root", "--epochs", 2, "--set", "backend=torch", "--out", "run"]
    succeeds(run(venv / "bin/dist-dignn", "train", *arguments, cwd=tmp_path))
    assert json.loads((tmp_path / "run/run.json").read_text())["config"]["mu"] == 20
