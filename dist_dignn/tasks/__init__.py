"""What is predicted: for nodes, graphs, links or edges (a ``Task``); and classes or amounts (its ``Objective``)."""

from dataclasses import replace

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.tasks.edge import EdgeTask
from dist_dignn.tasks.graph import GraphTask
from dist_dignn.tasks.link import LinkTask
from dist_dignn.tasks.node import NodeTask
from dist_dignn.tasks.pair import PairTask
from dist_dignn.tasks.task import Task

PAIR_TASKS: dict[str | None, type[PairTask]] = {"link": LinkTask, "edge": EdgeTask}


def task_of(graph: GraphInfo) -> Task:
    return PAIR_TASKS.get(graph.pair_task, GraphTask if graph.graph_level else NodeTask)(graph)


def with_task(store: GraphStore, config: Plan) -> tuple[GraphStore, Plan]:
    """The store as the run's task sees it. A graph whose only label is that of its edges needs no task named."""
    info = store.info
    if config.task is None and not info.labelled and info.edge_table and info.edge_table.labelled:
        config = config.model_copy(update={"task": "edge"})
    task = PAIR_TASKS.get(config.task)
    return replace(store, info=task.described(store, config)) if task else store, config


def as_trained(store: GraphStore, trained: GraphInfo, config: Plan, splits: bool) -> GraphStore:
    """Any graph, as a model of pairs sees it. Only to be scored on ``splits`` of its own must it be large enough."""
    task = PAIR_TASKS[trained.pair_task]
    task.check_size(store.info, config)
    info = task.described(store, config) if splits else store.info
    return replace(store, info=info.model_copy(update=trained.model_dump(include={"pair_task", "featureless"})))


__all__ = ["PAIR_TASKS", "Task", "as_trained", "task_of", "with_task"]
