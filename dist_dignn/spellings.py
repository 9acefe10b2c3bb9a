"""The ways in which a setting may be typed on the command line or in YAML, each turned into its one form."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dist_dignn.errors import suggest

MODELS = {
    file.stem.replace("_", "-"): f"dist_dignn.models.{file.parent.name}.{file.stem}"
    for file in sorted(Path(__file__).parent.glob("models/[!_]*/[!_]*.py"))
}
"""Each model's module. They are found by their files, so that a typo is answered before PyTorch is loaded."""
HEADS = ("linear", "contrast", "residual")
MLFLOW_NAME = r"\w[\w .-]{0,249}"


def as_list(value: Any) -> Any:
    return value.strip("[]() ").split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value


def check_fanout(fanout: int) -> int:
    if fanout < 1 and fanout != -1:
        raise ValueError("should be at least 1, or -1 for all neighbors")
    return fanout


def as_metric(value: Any) -> Any:
    return value.strip().lower().replace("-", "_").replace("@", "_at_") if isinstance(value, str) else value


def as_relation(value: Any) -> Any:
    """From PyG's ``(source, name, target)`` too."""
    return ".".join(map(str, value)) if isinstance(value, list | tuple) else value


def as_weights(value: Any) -> Any:
    """From ``fraud:10,legit:1``, or from a mapping whose keys YAML has made numbers or booleans of."""
    if isinstance(value, str) and value not in ("none", "balanced"):
        value = {name.strip(): weight for name, _, weight in (p.rpartition(":") for p in value.strip("{} ").split(","))}
    if not isinstance(value, Mapping):
        return "none" if value is None else value
    with suppress(ValueError, TypeError):
        weights = {str(name): float(weight) for name, weight in value.items()}
        if all(name and 0 < weight < 1e30 for name, weight in weights.items()):
            return weights
    raise ValueError("should be none, balanced, or positive weights by class, as in fraud:10,legit:1")


def _name_or_address(value: Any, kind: str, names: Collection[str]) -> str:
    """One of ``names``, or the address of a class."""
    name = f"{value.__module__}:{value.__qualname__}" if isinstance(value, type) else value
    if isinstance(name, str) and (name in names or is_address(name)):
        return name
    if isinstance(name, str) and ":" not in name and names:
        raise ValueError(f"Unknown {kind} {name!r}. {suggest(name, names)}")
    forms = f"a {kind}'s name, package:Class," if names else "package:Class,"
    raise ValueError(f"should be {forms} or a class that is defined at the top of a module")


def is_address(name: str) -> bool:
    """Whether it has the form ``package:Class``."""
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", name))


def as_model(value: Any) -> str:
    return _name_or_address(value, "model", MODELS)


def as_head(value: Any) -> str:
    return _name_or_address(value, "head", HEADS)


def as_stages(value: Any) -> list[str]:
    """From one class or address, a list of them, or addresses with commas between them."""
    if isinstance(value, str):
        value = value.replace(",", " ").strip("[]() ").split()
    return [_name_or_address(each, "stage", ()) for each in (value if isinstance(value, list | tuple) else [value])]


def as_tags(value: Any) -> Any:
    if not isinstance(value, Mapping) or not all(re.fullmatch(MLFLOW_NAME, str(key)) for key in value):
        raise ValueError("should be given as --tag KEY=VALUE or as a mapping, with letters, digits and ._- in the keys")
    return {str(key): str(tag) for key, tag in value.items()}


def check_registry_name(name: str) -> str:
    if not re.fullmatch(MLFLOW_NAME, name):
        raise ValueError("should have only letters, digits, spaces and ._-")
    return name
