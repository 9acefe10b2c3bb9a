"""`python -m benchmarks.gpu`, on the CPU, with only the packages that it says it needs."""

import re
import sys
from importlib import metadata

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu import run_part
from dist_dignn.spellings import MODELS
from tests.support.processes import REPOSITORY, fails, run, succeeds

NEEDED = ["torch", "torch-geometric", "numba", "pyarrow", "scipy", "scikit-learn", "pytest", "pydantic"]
COMMAND = [sys.executable, "-m", "benchmarks.gpu"]
HIDE = """
import sys
from importlib.machinery import PathFinder

class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {modules} else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Without
"""


def with_requirements(name):
    requirements = map(Requirement, metadata.requires(name) or ())
    direct = [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    return {canonicalize_name(name)}.union(*map(with_requirements, direct))


def other_modules():
    """The top-level modules of all other installed packages. Coverage stays, so that this test can be measured."""
    kept = {"dist-dignn", "triton", "coverage"}.union(*map(with_requirements, NEEDED))
    owners = metadata.packages_distributions()
    others = {module for module, names in owners.items() if not kept & set(map(canonicalize_name, names))}
    return others - {"benchmarks", "examples", "tests"} - sys.stdlib_module_names


def test_it_tests_and_times_every_model_without_ray_and_mlflow(tmp_path):
    blocked = other_modules()
    assert {"ray", "mlflow", "yaml", "safetensors", "pandas", "hypothesis"} <= blocked
    (tmp_path / "sitecustomize.py").write_text(HIDE.format(modules=blocked))
    env = {"PYTHONPATH": str(tmp_path)}
    assert "ModuleNotFoundError" in run(sys.executable, "-c", "import ray", env=env).stderr

    out = tmp_path / "out"
    succeeds(run(*COMMAND, out, "--device", "cpu", "--tiny", env=env, cwd=REPOSITORY))
    tests = (out / "tests.log").read_text()
    times = (out / "times.md").read_text()
    assert "test_the_kernels_match_the_reference[64-torch.float32] PASSED" in tests
    for model in MODELS:
        assert len(re.findall(rf"\[{model}(, full-graph|-exact.*|-bfloat16.*)\] PASSED", tests)) == 3
        assert re.search(rf"^\| `{model}` \| \w+( \| [\d,.]+){{8}} \|$", times, re.MULTILINE)
    assert f"PyTorch {torch.__version__}" in (out / "summary.txt").read_text()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_so(tmp_path):
    fails(run(*COMMAND, tmp_path / "out", cwd=REPOSITORY), "sees no CUDA GPU")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("ending", "seconds", "outcome"),
    [("exit(1)", 60, "failed"), ("import time; time.sleep(600)", 3, "ran out of time")],
)
def test_a_part_that_does_not_pass_keeps_what_it_has_written(ending, seconds, outcome, tmp_path):
    assert run_part(["-c", f"print('so far'); {ending}"], tmp_path / "log", seconds) == outcome
    assert (tmp_path / "log").read_text().startswith("so far\n")
