"""From the JSON of an earlier release to today's. A key that was added later needs nothing here if it has a default."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _plan(config: Content, of_whole_graphs: bool = False) -> Content:
    """The settings as they were before any encoder, input and head could go with any model."""
    config = dict(config)
    is_stack = config.get("residual") or config.get("label_inputs") or config.get("norm", "none") != "none"
    if config["model"] == "gcn" and not is_stack:
        config["model"] = "kipf-gcn"
    if config["model"] != "dignn-deep":
        config["learn_mu"] = False  # No other model took it.
    if config.get("task") == "edge":
        config["known_labels"] = True  # They were always read.
    if of_whole_graphs:
        config["head"] = "linear"  # Any other was ignored.
    return {
        key: value for key, value in config.items() if (key, value) not in (("metric", "auto"), ("encoder", "auto"))
    }


def _with_plan(content: Content) -> Content:
    graph = content["graph"]
    of_whole_graphs = isinstance(graph, dict) and graph.get("graph_level", False)
    return content | {"config": _plan(content["config"], of_whole_graphs)}


def _details(content: Content) -> Content:
    if not (curve := content.get("reliability")):
        return content
    renamed = {"mean_confidence": curve["said"], "observed_frequency": curve["true"], "counts": curve["counts"]}
    return content | {"reliability": renamed}


UPGRADES: dict[str, tuple[int, Callable[[Content], Content]]] = {
    "model": (4, _with_plan),
    "run": (2, _with_plan),
    "sweep": (1, _with_plan),
    "run's details": (1, _details),
}
"""For each kind of manifest, the last version that needs the upgrade, and the upgrade."""

FORMER_NAMES = {("model", "kipf-gcn"): "gcn"}
"""A run that was started with the former name of a setting's value is resumed with that too."""


def changes_on_resuming(version: int, graph: Content) -> Content:
    """To the plan of a run of that ``version``, whose manifest does not tell what its ``graph`` is."""
    return {"head": "linear"} if version <= UPGRADES["run"][0] and graph["graph_level"] else {}


def upgraded(kind: str, content: Content) -> Content:
    """``content`` keeps the ``version`` that it was stored with."""
    if kind in UPGRADES and content["version"] <= UPGRADES[kind][0]:
        return UPGRADES[kind][1](content)
    return content
