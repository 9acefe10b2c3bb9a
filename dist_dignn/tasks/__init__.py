"""What is predicted: for nodes or for whole graphs (a ``Task``), and classes or amounts (its ``Objective``)."""

from dist_dignn.data.info import GraphInfo
from dist_dignn.tasks.graph import GraphTask
from dist_dignn.tasks.node import NodeTask
from dist_dignn.tasks.task import Task


def task_of(graph: GraphInfo) -> Task:
    return (GraphTask if graph.graph_level else NodeTask)(graph)


__all__ = ["Task", "task_of"]
