import ast
import graphlib
import re
import sys

import pytest

from dist_dignn.spellings import MODELS
from tests.support.processes import REPOSITORY, run, succeeds

LAYERS = [
    "cli",
    "api",
    "analysis",
    "runtime",
    "report",
    "tuning",
    "planning",
    "training",
    "online",
    "prediction",
    "migrations",
    "tasks",
    "stages",
    "models",
    "job",
    "pairs",
    "nn",
    "solvers",
    "loaders",
    "distributed",
    "kernels",
]
FOUNDATIONS = [
    "partition",
    "ingest",
    "forecasts",
    "graph",
    "config",
    "needs",
    "yaml_files",
    "spellings",
    "settings",
    "manifest",
    "executor",
    "long_steps",
    "spill",
    "storage",
    "allocation",
    "jit",
    "platforms",
    "errors",
]
LEAVES = re.compile(r"dist_dignn\.(\w+\.config|migrations\.manifests)")
"""Any package may import these, which import none."""
ONLY_IN = {"ray": "runtime", "mlflow": "report"}


def test_imports_point_down_and_ray_and_mlflow_stay_in_their_packages():
    order, package = LAYERS + FOUNDATIONS, REPOSITORY / "dist_dignn"
    files = [path for path in package.rglob("*.py") if path.parent != package or not path.name.startswith("__")]
    assert len(files) > 50
    for path in files:
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for module in (
                    [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                ):
                    top, *rest = module.split(".")
                    assert ONLY_IN.get(top, layer) == layer, f"{path} imports {module}"
                    if top == "dist_dignn" and rest and not LEAVES.fullmatch(module):
                        assert order.index(rest[0]) >= order.index(layer), f"{path} imports {module}"


def test_the_unit_tests_mirror_the_source_tree():
    folders = {path.relative_to(REPOSITORY / "tests").parts[0] for path in REPOSITORY.glob("tests/*/test_*.py")}
    packages = {path.parent.name for path in REPOSITORY.glob("dist_dignn/*/__init__.py")}
    assert folders - packages == {"gpu", "system"}


@pytest.fixture(scope="module")
def modules():
    """Each one's name and syntax tree."""
    paths = (REPOSITORY / "dist_dignn").rglob("*.py")
    return [
        (".".join(path.relative_to(REPOSITORY).with_suffix("").parts), ast.parse(path.read_text())) for path in paths
    ]


def test_no_modules_import_each_other_in_a_circle(modules):
    imports = {
        name: {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)} for name, tree in modules
    }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def compared_texts(tree):
    """Those that something is compared with, or matched against."""
    for test in ast.walk(tree):
        if isinstance(test, ast.Compare | ast.MatchValue):
            yield from (node.value for node in ast.walk(test) if isinstance(node, ast.Constant))


@pytest.mark.parametrize(
    ("names", "home"),
    [
        ({"classification", "multilabel", "regression"}, "dist_dignn.tasks."),
        ({"link", "edge"}, "dist_dignn.tasks."),
        (set(MODELS) - {"mlp", "linkx"}, "dist_dignn.models."),  # These two are also the names of encoders.
    ],
)
def test_only_its_own_package_branches_on_the_name_of_a_task_or_a_model(names, home, modules):
    homes = home, "dist_dignn.migrations."
    assert [name for name, tree in modules if not name.startswith(homes) and names & set(compared_texts(tree))] == []
    assert list(compared_texts(ast.parse(f"if x in ({min(names)!r},): pass"))) == [min(names)]


def test_only_tasks_reads_which_task_a_graph_is_for(modules):
    """The store and the importer know where a graph's labels stand, which is a fact of the data."""

    def readers(attribute):
        return {
            name.split(".")[1]
            for name, tree in modules
            if any(isinstance(node, ast.Attribute) and node.attr == attribute for node in ast.walk(tree))
        }

    assert readers("pair_task") == {"tasks"}
    assert readers("graph_level") == {"tasks", "graph", "ingest"}


def test_settings_are_checked_before_pytorch_is_loaded():
    check = (
        "import sys; from dist_dignn.config import Request; Request.of({'mu': 1}); assert 'torch' not in sys.modules"
    )
    succeeds(run(sys.executable, "-c", check))
