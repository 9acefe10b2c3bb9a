import ast

from tests.support.processes import REPOSITORY

LAYERS = [
    "cli",
    "api",
    "analysis",
    "launch",
    "tracking",
    "tuning",
    "training",
    "nn",
    "solvers",
    "sampling",
    "parallel",
    "kernels",
]
FOUNDATIONS = [
    "partition",
    "tables",
    "data",
    "config",
    "spellings",
    "settings",
    "manifest",
    "storage",
    "allocation",
    "jit",
    "platforms",
    "errors",
]
ONLY_IN = {"ray": "launch", "mlflow": "tracking"}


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
                    if top == "dist_dignn" and rest:
                        assert order.index(rest[0]) >= order.index(layer), f"{path} imports {module}"
