"""From the workers' outputs to a table in the user's ids and class names, and to its scores."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.block import BLOCK_ELEMENTS, ROLE_NAMES, UNUSED, as_rows, is_labelled
from dist_dignn.graph.node_types import NodeTypes, with_types
from dist_dignn.graph.store import GraphStore
from dist_dignn.prediction.outputs import Outputs
from dist_dignn.tasks.metrics import Scorer
from dist_dignn.tasks.objective import Objective

PREDICTIONS_FILE = "predictions.parquet"
"""In a model's folder: what it predicts for the graph that it was trained on."""


def answered(store: GraphStore, outputs: Outputs) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]]:
    """For as many nodes at a time as keep them small: the outputs, and the labels and first roles of their nodes."""
    step = max(1, BLOCK_ELEMENTS // (store.info.outputs + 64))
    for start, block in store.blocks():
        for offset in range(0, len(block), step):
            found = outputs.rows(start + offset, min(step, len(block) - offset))
            yield found, block.labels[found["node"] - start], block.roles[found["node"] - start, 0]


class Predictions:
    """``batches`` gives the rows in the graph's order; after that, ``scores`` has the scores of the labelled ones.

    Args:
        objective: The model's, which names the classes.
        store: The graph that was predicted on, in the model's classes.
        ids: The user's ids of its nodes.
        splits: Whether its first split means anything to the user.
        groups: More sets of nodes to score, as masks.
        shown: Above zero for the nodes whose labels the model has read on another graph. They are never scored.
        listed: A mask of the nodes that get a row, if not all do.
    """

    def __init__(
        self,
        objective: Objective,
        store: GraphStore,
        ids: pa.Array,
        outputs: Outputs,
        splits: bool = True,
        groups: dict[str, np.ndarray] | None = None,
        shown: np.ndarray | None = None,
        listed: np.ndarray | None = None,
    ) -> None:
        self._objective = objective
        self._store = store
        self._ids = ids
        self._outputs = outputs
        self._splits = splits
        self._groups = groups or {}
        self._scorers = dict[str, Scorer]()
        self._shown = shown
        self._listed = listed
        self._types = None if store.info.graph_level else NodeTypes.of(store)

    def batches(self, *, scored: bool = True, unlabelled: bool = False) -> Iterator[pa.RecordBatch]:
        """With ``unlabelled``, only of the nodes that are."""
        self._scorers.clear()
        names = pa.array([ROLE_NAMES.get(role) for role in range(max(ROLE_NAMES) + 1)], pa.string())
        for found, labels, roles in answered(self._store, self._outputs):
            roles = roles if self._splits else np.full_like(roles, UNUSED)
            nodes = found["node"]
            if scored:
                masks = {name: roles == role for role, name in ROLE_NAMES.items()}
                masks |= {name: mask[nodes] for name, mask in self._groups.items()}
                masks = (
                    masks if self._shown is None else {k: mask & (self._shown[nodes] == 0) for k, mask in masks.items()}
                )
                self._score(found["past_answers"], labels, masks)
            columns = {
                "id": self._ids.take(nodes),
                **self._objective.columns(found["answers"]),
                "split": names.take(roles),
            }
            if "embedding" in found:
                columns["embedding"] = as_rows(found["embedding"], np.float32)
            batch = with_types(pa.record_batch(columns), self._types, nodes)
            kept = ~is_labelled(labels) if unlabelled else np.ones(len(nodes), bool)
            yield batch.filter(kept if self._listed is None else kept & self._listed[nodes])

    def _score(self, answers: np.ndarray, labels: np.ndarray, masks: dict[str, np.ndarray]) -> None:
        for name, mask in masks.items():
            if name not in self._scorers:
                classes = len(self._store.info.classes)
                self._scorers[name] = self._objective.scorer(self._objective.metrics, torch.device("cpu"), classes)
            chosen = mask & is_labelled(labels)
            self._scorers[name].add(torch.from_numpy(answers[chosen]), torch.from_numpy(labels[chosen]))

    def scores(self) -> dict[str, float]:
        """``<nodes>_<metric>``, for every metric of the task."""
        return {
            f"{nodes}_{metric}": score
            for nodes, scorer in self._scorers.items()
            for metric, score in scorer.finish(Group()).items()
            if metric != "loss"
        }
