"""Why a node has its score: the nodes, edges and columns behind it, under the user's ids and names."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import TYPE, NodeTypes
from dist_dignn.loaders.batch import Batch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.partition import Partition
from dist_dignn.prediction.attribution import Attribution, IntegrationPath, attribute, attribute_stage
from dist_dignn.stages.stage import View
from dist_dignn.tasks.classification import Classes
from dist_dignn.tasks.node import EveryNode
from dist_dignn.tasks.query import Inference

log = logging.getLogger(__name__)
NEGLIGIBLE = 1e-6
"""Of the largest effect."""
Cause = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Explanation:
    node: str
    summary: str
    unit: str
    causes: pa.Table
    """``kind``, ``cause``, ``effect``, ``hops``, ``id`` and ``to``; in a bipartite graph, also ``type``."""


def explain(
    question: EveryNode,
    inference: Inference,
    ids: pa.Array,
    types: NodeTypes | None,
    node: int,
    index: int | None,
    top: int,
) -> Explanation:
    """``inference`` is on the whole graph. ``index`` is that of the class: by default the rare one, or the predicted.

    The score is the pipeline's. The scorers go from real to typical inputs one after the other, the network last. A
    stage that cannot say how its scores come about is held fixed.
    """
    pipeline = inference.pipeline.requires_grad_(False)
    objective = inference.objective
    job = inference.job
    trained = objective.graph
    data = inference.data
    row = int(np.flatnonzero(data.shard.ids == node)[0])
    batch, view = question.inputs(inference, data)
    stage_scores = [scores[row : row + 1] for scores in inference.stage_scores or pipeline.stage_scores(view)]
    outputs = pipeline.network(batch)[row : row + 1].detach()
    answers = objective.answers(pipeline.blend(outputs, stage_scores)).numpy()
    if objective.regression:
        index = index or 0
    if index is None and isinstance(objective, Classes) and objective.rare():
        index = objective.positive_class()
    chosen = int(answers.argmax()) if index is None else index
    name = _name_of(node, ids, types)
    scale = float(np.ravel(objective.scale)[chosen * objective.regression])
    gain = objective.calibration.gain if objective.calibration else scale

    def score_of(blended: Tensor) -> Tensor:
        others = blended[:, torch.arange(blended.shape[1]) != chosen]
        return gain * (blended[:, chosen] - (others.logsumexp(1) if objective.one_class_each else 0))

    def of_network(every: Tensor) -> Tensor:
        return score_of(pipeline.blend(every[row : row + 1], stage_scores))[0]

    def of_stage(number: int, scores: Tensor) -> Tensor:
        return score_of(pipeline.blend(outputs, [*stage_scores[:number], scores, *stage_scores[number + 1 :]]))

    def view_of(varied: Batch) -> View:
        return question.task.view(varied, varied.labels, objective)

    def with_counts(varied: Batch) -> Batch:
        return replace(varied, labels=pipeline.label_inputs(view_of(varied)))

    aggregated = job.config.encoder == "ax"
    if aggregated:
        unaggregated = replace(job, config=job.config.model_copy(update={"encoder": "mlp"}))
        data = question.task.load(unaggregated, data.whole.group, data.device)
        batch = replace(batch, features=data.whole.features)
    path = IntegrationPath(pipeline.network, replace(batch, labels=view.labels), aggregated=aggregated)
    parts = []
    stage_weights = list(pipeline.weights().items())[1:]
    for number, (each, (stage, weight)) in enumerate(zip(pipeline.blended, stage_weights, strict=True)):
        if not weight:
            continue
        if attributed := attribute_stage(each.stage, path, view_of, row, partial(of_stage, number)):
            part, typical_scores = attributed
            parts.append(part)
            stage_scores[number] = typical_scores[None]
        else:
            log.warning("The score blends in %s, which is held fixed. The causes are those of the rest.", stage)
    found = sum(parts, attribute(pipeline.network, path, of_network, with_counts))
    if isinstance(objective, Classes):
        unit = "log-odds"
        verdict = (
            f"is {trained.classes[chosen]} with a probability of {objective.probabilities(answers)[0, chosen]:.4f}"
        )
    else:
        target = f" for {trained.classes[chosen]}" if trained.classes else ""
        verdict = f"is predicted as {answers[0, chosen]:.6g}{target}"
        unit = "prediction"
    summary = f"{name} {verdict}. Compared with typical inputs, the real ones add {found.change:+.3g} to the {unit}."
    causes = _Causes(found, data, job.partition, trained, ids, types, node)
    rows = [*causes.nodes(top), *causes.edges(top), *causes.columns(top)]
    largest = max((abs(cause["effect"]) for cause in rows), default=0)
    fields = {"kind": pa.string(), "cause": pa.string(), "effect": pa.float64(), "hops": pa.int32()}
    schema = pa.schema(fields | {"id": ids.type, "to": ids.type} | ({TYPE: pa.string()} if types else {}))
    rows = [cause for cause in rows if abs(cause["effect"]) > NEGLIGIBLE * largest]
    return Explanation(name, summary, unit, pa.Table.from_pylist(rows, schema))


def _type_of(node: int, types: NodeTypes | None) -> str | None:
    return types.column(np.array([node]))[0].as_py() if types else None


def _name_of(node: int, ids: pa.Array, types: NodeTypes | None) -> str:
    """``7``, or in a bipartite graph ``user 7``."""
    kind = _type_of(node, types)
    return f"{kind} {ids[int(node)]}" if kind else str(ids[int(node)])


def _largest(effects: np.ndarray, top: int) -> list[int]:
    """By size, and then those that raise the score first."""
    return sorted(np.argsort(-abs(effects), kind="stable")[:top].tolist(), key=lambda index: -effects[index])


def _names(columns: list[ColumnEncoding]) -> list[str]:
    """For each feature."""
    return [column.name for column in columns for _ in range(column.features)]


class _Causes:
    """Nodes have the store's numbers here."""

    def __init__(
        self,
        found: Attribution,
        data: WorkerData,
        partition: Partition,
        trained: GraphInfo,
        ids: pa.Array,
        types: NodeTypes | None,
        node: int,
    ) -> None:
        self._shares = found.shares
        self._trained = trained
        self._ids = ids
        self._node = node
        self._types = types
        block = data.shard.block
        self._rows = data.shard.ids
        nodes = len(ids)
        ends = np.stack([self._rows[block.neighbors], self._rows.repeat(block.degrees)])
        self._hops = dijkstra(scipy.sparse.csr_array((np.ones(ends.shape[1]), ends), (nodes, nodes)), False, node)
        features = data.features
        if isinstance(features, np.ndarray):
            self._features = found.shares["features"]
        else:
            self._features = scipy.sparse.csr_array(
                (found.shares["features"], features.indices, features.indptr), features.shape
            )
        own = np.zeros(ends.shape[1])
        self._edge_counts: np.ndarray = np.zeros(len(self._rows))
        if "edge_rows" in found.shares:
            assert partition.store is not None and data.edges is not None
            table = partition.store.edges_at(data.edges.numbers)
            ends = np.hstack([ends, [table.sources, table.targets]])
            own = np.concatenate([found.shares["edge_attr"].sum(1), found.shares["edge_rows"].sum(1)])
            self._edge_counts = np.bincount(data.edges.nodes, found.shares["presence"][:, 0], len(self._rows))
        self._farther = np.where(self._hops[ends[0]] >= self._hops[ends[1]], *ends)
        self._own = own
        ends = np.sort(ends, 0) if partition.info.graph.symmetric else ends
        effects = own + np.pad(found.entries, (0, len(own) - len(found.entries)))
        self._edges = scipy.sparse.csr_array((effects, ends), (nodes, nodes)).tocoo()

    def _id(self, node: int) -> Any:
        return self._ids[int(node)].as_py()

    def _name(self, node: int) -> str:
        return _name_of(node, self._ids, self._types)

    def nodes(self, top: int) -> list[Cause]:
        """A node answers for its columns, its label, its number of edges, and the columns of those that lead here."""
        effects = np.bincount(self._farther, self._own, len(self._ids)).astype(float)
        effects[self._rows] += self._features.sum(1) + self._shares.get("labels", 0) + self._edge_counts
        effects[self._rows] += self._shares["table"].sum(1) if "table" in self._shares else 0
        effects[(self._hops == 0) | np.isinf(self._hops)] = 0
        return [
            {"kind": "neighbor" if hops == 1 else "far node", "cause": self._name(node), "id": self._id(node)}
            | {"effect": effects[node], "hops": int(hops), TYPE: _type_of(node, self._types)}
            for node in _largest(effects, top)
            if 0 < (hops := self._hops[node]) < np.inf
        ]

    def edges(self, top: int) -> list[Cause]:
        edges = self._edges
        rows = []
        for index in _largest(edges.data, top):
            ends = edges.row[index], edges.col[index]
            if (hops := self._hops[[*ends]].max()) < np.inf:
                source, target = map(self._id, ends)
                named = {"cause": " – ".join(map(self._name, ends)), "id": source, "to": target}
                named[TYPE] = _type_of(ends[0], self._types)
                rows.append({"kind": "edge", **named, "effect": edges.data[index], "hops": int(hops)})
        return rows

    def columns(self, top: int) -> list[Cause]:
        trained = self._trained
        shares = self._shares
        totals = defaultdict[str, float](float)
        names = (
            [f"x[{k}]" for k in range(trained.features)]
            if trained.node_columns is None
            else _names(trained.node_columns)
        )
        own = self._features[self._rows == self._node].sum(0)
        for name, mine, every in zip(names, own, self._features.sum(0), strict=True):
            totals[name] += mine
            totals[f"{name}, of other nodes"] += every - mine
        if "edge_rows" in shares and trained.edge_table:
            effects = shares["edge_attr"].sum(0) + np.append(shares["edge_rows"].sum(0), shares["presence"].sum())
            for name, effect in zip([*_names(trained.edge_columns), "(number)"], effects, strict=True):
                totals[f"{name}, of edges"] += effect
        for key, name in (("labels", "(known labels)"), ("table", "(learned rows)")):
            totals[name] += np.sum(shares.get(key, 0))
        names = list(totals)
        effects = np.array(list(totals.values()), float)
        return [{"kind": "column", "cause": names[k], "effect": effects[k]} for k in _largest(effects, top)]
