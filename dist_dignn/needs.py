"""What components need of the task, the graph and each other. ``planning/needs.py`` holds the one check of it."""

from collections.abc import Mapping
from enum import Enum, auto


class Need(Enum):
    LABELLED_NODES = auto()
    """The examples are nodes, and edges lead from the training nodes to those that are predicted."""
    LABELLED_NEIGHBORS = auto()
    """Examples have labelled examples around them: nodes at the other end of an edge, or edges at the same node."""
    SHARED_NODES = auto()
    """What is predicted lies among the nodes that are trained on, so that something can be learned for each node."""
    LOCAL_EXAMPLES = auto()
    """An example is a single node, so that it lies within one cluster."""
    CLASSES = auto()
    """The labels are classes."""
    FEATURES = auto()
    """The model reads features."""
    EDGE_COLUMNS = auto()
    """The edges have features."""
    RELATIONS = auto()
    """The graph has a schema."""
    HISTORY = auto()
    """The model can read historical embeddings in place of the nodes outside a batch."""


Needs = Mapping[str, frozenset[Need]]
"""For each setting that is in use, what it needs."""

Lacks = Mapping[Need, str]
"""For each need that cannot be met, the reason, as a clause that follows "since"."""
