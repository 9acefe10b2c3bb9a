"""The settings that come with a named data set. Each file holds a paper's, and under ``tuned`` what we have changed."""

from dataclasses import replace
from importlib import resources
from typing import Any

from dist_dignn.config import Request, read_settings
from dist_dignn.errors import InputError, suggest
from dist_dignn.models.config import WITH_EMBEDDINGS


def preset_files(model: str) -> dict[str, Any]:
    """By the name of the data set."""
    folder = resources.files("dist_dignn") / "presets" / model
    files = folder.iterdir() if folder.is_dir() else ()
    return {file.name.removesuffix(".yaml"): file for file in files if file.name.endswith(".yaml")}


def with_preset(request: Request, data_set: str | None) -> Request:
    """A data set brings the preset of its name, unless ``preset`` names another, or is ``none`` or ``paper``."""
    model = request["model"]
    presets = preset_files(model)
    name = request["preset"].lower() if request["preset"] else data_set if data_set in presets else "none"
    if name not in ("none", "paper", *presets):
        raise InputError(f"Unknown preset {request['preset']!r}. {suggest(name, ['none', 'paper', *presets])}")
    if name == "paper":
        _check_published(presets, data_set, model)
    values = {} if name == "none" else read_settings(presets[str(data_set) if name == "paper" else name])
    tuned = values.pop("tuned", {})
    if request["solver"] == "picard":
        tuned.pop("mu", None)  # The paper's iteration diverges at the small μ that the exact solvers allow.
    if name != "paper":
        values |= tuned
    if request["sampler"] == "parts":
        values.pop("label_inputs", None)  # The nodes that show their label would never be trained on.
    if request["inductive"]:
        values = {key: value for key, value in values.items() if key not in ("label_inputs", "linear_path")}
        values |= {"encoder": "ax"} if values.get("encoder") in WITH_EMBEDDINGS else {}
    return replace(request, typed={**request.typed, "preset": name}).suggest(values)


def _check_published(presets: dict[str, Any], data_set: str | None, model: str) -> None:
    published = sorted(name for name, file in presets.items() if read_settings(file).keys() - {"tuned"})
    if not published:
        raise InputError(f"The papers give no settings for {model}. Leave the preset out.")
    if data_set not in published:
        raise InputError(f"The paper has settings only for {', '.join(published)}. Give GRAPH by one of these names.")
