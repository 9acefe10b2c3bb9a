"""Whether a plan's components fit together. Each declares what it needs or lacks, and only this compares the two."""

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.config import sampler_needs
from dist_dignn.models.config import input_needs
from dist_dignn.needs import Need
from dist_dignn.stages.pipeline import stage_needs
from dist_dignn.tasks.config import loss_needs
from dist_dignn.tasks.registry import task_of


def unmet_needs(plan: Plan, graph: GraphInfo) -> dict[str, str]:
    """For each setting whose component cannot work in this plan, a message that says why."""
    task = task_of(graph)
    spec = task.spec(plan.model)
    needs = {"model": spec.needs, **input_needs(plan), **stage_needs(plan), **sampler_needs(plan), **loss_needs(plan)}
    lacks = {**spec.lacks, **task.objective.lacks, **task.lacks(plan)}
    if plan.inductive:
        lacks[Need.SHARED_NODES] = "inductive is set, and node embeddings are not inductive"
    if not graph.edge_features:
        lacks[Need.EDGE_COLUMNS] = f"the edges of {graph.name} have no features; --edge-features imports some"
    if not graph.relations:
        lacks[Need.RELATIONS] = f"{graph.name} has no relations; --schema imports a graph that has"

    unmet = {}
    for setting, needed in needs.items():
        if reasons := [lacks[need] for need in Need if need in needed and need in lacks]:
            value = getattr(plan, setting)
            shown = ",".join(value) if isinstance(value, tuple) else value
            named = setting if isinstance(value, bool | int | float | dict) else f"{setting}={shown}"
            unmet[setting] = f"{named} does not apply, since {reasons[0]}. Leave it out."
    return unmet
