"""What passes through a prediction: the user's ``Query``, the workers' ``Question``, and the driver's ``Listing``."""

import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from torch import Tensor

from dist_dignn.errors import InputError
from dist_dignn.graph.block import ROLE_NAMES
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import Match, TrainingGraph
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.storage import Location
from dist_dignn.tasks.objective import Objective

MAX_TOP_K = 10_000
T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Query:
    """The arguments of ``Model.predict``, which describes them.

    Attributes:
        scores_only: Whether the held-out examples are wanted, for their scores.
        flags: Whether the rows will be flagged.
        about: The id of the one node that is explained.
    """

    embeddings: bool = False
    pairs: Any = None
    top_k: int | None = None
    nodes: Any = None
    source: str | None = None
    target: str | None = None
    unlabelled: bool = False
    id_column: str | None = None
    node_type: str | None = None
    allow_drift: bool = False
    examples: Any = None
    at: Any = None
    about: Any = None
    scores_only: bool = False
    flags: bool = False

    def __post_init__(self) -> None:
        if self.nodes is not None and self.top_k is None:
            raise InputError("--nodes names the nodes that get a list. Give --top-k too, or leave it out.")
        if (self.source or self.target) and self.pairs is None:
            raise InputError("--source and --target name columns of --pairs. Give that too, or leave them out.")
        if self.id_column is not None and self.nodes is None:
            raise InputError("--id names a column of --nodes. Give that too, or leave it out.")
        if self.pairs is not None and self.top_k is not None:
            raise InputError("--pairs and --top-k write different tables. Give one of the two.")
        if self.examples is not None and any(own is not None for own in (self.at, self.pairs, self.top_k)):
            raise InputError("--examples says what is predicted. Leave --at, --pairs and --top-k out beside it.")
        if self.top_k is not None and not (isinstance(self.top_k, int | np.integer) and 0 < self.top_k <= MAX_TOP_K):
            raise InputError(f"--top-k is {self.top_k!r}, but it should be a whole number from 1 to {MAX_TOP_K:,}.")

    def files(self) -> list[Location]:
        tables = self.pairs, self.nodes, self.examples
        return [Location.of(given) for given in tables if isinstance(given, str | os.PathLike)]

    def check_untimed(self) -> None:
        if self.at is not None:
            raise InputError("--at is for a forecast, but this model's examples had no time. Leave it out.")


@dataclass(frozen=True, eq=False)
class OpenedGraph:
    """A graph that a model is about to predict on.

    Attributes:
        given: As the user gave it, with their ids.
        store: With the model's features and classes.
        read_training_graph: Gives what the model keeps of its training graph.
        match: Its nodes beside those of the training graph; nothing if it is that graph.
        swapped: Whether it lists the two types of a bipartite graph in the other order.
    """

    given: GraphStore
    store: GraphStore
    read_training_graph: Callable[[], TrainingGraph]
    match: Match | None = None
    swapped: bool = False

    @cached_property
    def training(self) -> TrainingGraph:
        return self.read_training_graph()

    @cached_property
    def lookup(self) -> NodeLookup:
        return NodeLookup(self.given)


@dataclass(frozen=True, eq=False)
class Inference:
    """A stored model on one worker's shard.

    Attributes:
        match: As in ``OpenedGraph``.
        stage_scores: On the training graph, those that were stored with the model, which saves solving for them.
        kept: Where what one question has prepared is kept for the next, if there will be any.
    """

    pipeline: Pipeline
    objective: Objective
    job: Job
    data: WorkerData
    match: Match | None = None
    stage_scores: tuple[Tensor, ...] | None = None
    kept: dict[Hashable, Any] | None = None

    def prepared(self, key: Hashable, make: Callable[[], T]) -> T:
        if self.kept is None:
            return make()
        if key not in self.kept:
            self.kept[key] = make()
        return self.kept[key]


class Question(Protocol):
    """What the workers are asked. All of them answer together, and each gives its share of the examples."""

    def answer(self, inference: Inference) -> Iterator[Answers]: ...

    def other_scores(self, inference: Inference) -> dict[str, float]:
        """Those that cannot be computed from the answers, under keys like ``test_ndcg_at_20``."""


class Listing(Protocol):
    """How the driver turns answers into the user's table and scores."""

    def rows(self, answers: Answers, objective: Objective) -> pa.RecordBatch:
        """In the user's ids and class names."""

    def scored_sets(self, answers: Answers) -> dict[str, np.ndarray]:
        """A mask of the answers for each set that gets scores, such as ``test``."""


def split_names(roles: np.ndarray) -> pa.Array:
    """The column ``split``."""
    return pa.array([None, *ROLE_NAMES.values()], pa.string()).take(roles)


def split_masks(roles: np.ndarray) -> dict[str, np.ndarray]:
    return {name: roles == role for role, name in ROLE_NAMES.items()}
