"""From a graph to its ``Task``. This is the only place that tells the tasks apart."""

from dataclasses import replace

from dist_dignn.config import Request
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.storage import Location
from dist_dignn.tasks.edge import EdgeTask
from dist_dignn.tasks.forecast import ForecastTask
from dist_dignn.tasks.graph import GraphTask
from dist_dignn.tasks.link import LinkTask
from dist_dignn.tasks.node import NodeTask
from dist_dignn.tasks.pair import PairTask
from dist_dignn.tasks.task import OBJECTIVES, Task

PAIR_TASKS: dict[str | None, type[PairTask]] = {"link": LinkTask, "edge": EdgeTask}


def task_of(graph: GraphInfo) -> Task:
    """The task of a graph as ``with_task`` has described it."""
    of_nodes = ForecastTask if graph.history else GraphTask if graph.graph_level else NodeTask
    return PAIR_TASKS.get(graph.pair_task, of_nodes)(graph)


def node_label_type(task: str | None) -> LabelType | None:
    """How the setting ``task`` says that the nodes' labels of a PyG object are to be read."""
    return next((label_type for label_type in OBJECTIVES if label_type == task), None)


def takes_presets(request: Request) -> bool:
    """The presets of the data sets are for the labels that those come with."""
    return PAIR_TASKS.get(request["task"], NodeTask).chooses_model


def with_task(store: GraphStore, request: Request, cache: Location) -> tuple[GraphStore, Request]:
    """The store as the run's task sees it. No task need be named where the graph leaves only one."""
    info = store.info
    if not info.labelled and info.edge_table and info.edge_table.labelled:
        request = request.suggest({"task": "edge"})
    if request["relation"] or (not info.labelled and info.timed_edges and info.encoding is None):
        request = request.suggest({"task": "link"})
    if task := PAIR_TASKS.get(request["task"]):
        store = task.with_relation(store, request["relation"])
        return replace(store, info=task.described(store, request.as_plan())), request
    return ForecastTask.prepared(store, cache) if info.is_forecast else store, request
