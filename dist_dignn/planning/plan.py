"""From the settings that were asked for to those that a run is trained with."""

from typing import Any, NamedTuple

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.planning.checks import check_trainable
from dist_dignn.planning.defaults import fit_to_graph, unsupported_settings, with_a_table
from dist_dignn.planning.race import can_race, worth_a_race


class RunPlan(NamedTuple):
    config: Plan
    challenger: dict[str, Any] | None
    """The changes that ``config`` gets if they win a race against it."""


def plan_run(asked: Plan, graph: GraphInfo, earlier: Plan | None, rival: Plan | None = None) -> RunPlan:
    """``earlier`` is that of the run that is resumed. ``rival`` is another model that might have been chosen."""
    config = fit_to_graph(asked, graph, earlier)
    check_trainable(config, graph)
    if rival and earlier is None and can_race(config, graph):
        other = fit_to_graph(rival, graph)
        if not unsupported_settings(other, graph):
            return RunPlan(config, {key: value for key, value in other if value != getattr(config, key)})
    race = asked.encoder == "auto" and earlier is None and worth_a_race(config, graph)
    return RunPlan(config, with_a_table(config, graph) if race else None)
