"""The answers to a request. Each worker writes its own chunks, and the driver reads them in order."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.block import ROLE_NAMES
from dist_dignn.graph.node_types import NodeTypes, with_types
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.pair_head import PairModel
from dist_dignn.prediction.model_store import ModelInfo, load_model
from dist_dignn.prediction.outputs import output_file
from dist_dignn.prediction.pair_requests import Request
from dist_dignn.prediction.pair_scorer import PairScorer
from dist_dignn.storage import Location
from dist_dignn.tasks import PAIR_TASKS
from dist_dignn.tasks.objective import Objective


def write_pair_outputs(job: Job, data: WorkerData, folder: Location, request: Request) -> None:
    """``folder`` holds the model."""
    info = ModelInfo.read(folder)
    model = load_model(folder, data.whole.ids)
    group = data.whole.group
    assert isinstance(model, PairModel) and job.partition.store is not None
    graph = PAIR_TASKS[info.graph.pair_task].GRAPH(job.partition.store, info.graph, info.config)
    scorer_for = partial(PairScorer, model, info.objective, graph, job=job, data=data)
    batches = request.answer(graph, scorer_for, slice(group.rank, None, group.size))
    first = list(itertools.islice(batches, 1))
    schema = first[0].schema if first else pa.schema([])
    with output_file(job, group.rank).create() as file, pa.ipc.new_file(file, schema) as writer:
        for batch in itertools.chain(first, batches):
            writer.write_batch(batch)
    group.gather(None)  # The driver reads as soon as the first worker returns.


def _matrix(column: pa.Array) -> np.ndarray:
    if not pa.types.is_nested(column.type):
        return column.to_numpy()
    return column.flatten().to_numpy().reshape(-1, column.type.list_size)


@dataclass(frozen=True, eq=False)
class PairPredictions:
    """In the user's ``ids`` and class names."""

    objective: Objective
    ids: pa.Array
    answered: list[pa.RecordBatch]
    """Mapped into memory."""
    types: NodeTypes | None
    """In a bipartite graph, a row ends in the type of its source."""

    @classmethod
    def of(cls, job: Job, request: Request, objective: Objective, ids: pa.Array) -> "PairPredictions":
        files = (output_file(job, rank).open(mapped=True) for rank in range(len(job.partition.info.shards)))
        readers = [pa.ipc.open_file(file) for file in files]
        batches = [reader.get_batch(number) for reader in readers for number in range(reader.num_record_batches)]
        filled = sorted(filter(len, batches), key=lambda batch: batch["number"][0].as_py())
        if filled and not request.in_order:
            filled = pa.Table.from_batches(filled).sort_by("number").to_batches(len(filled[0]))
        assert job.partition.store is not None
        return cls(objective, ids, filled or batches[:1], NodeTypes.of(job.partition.store))

    def batches(self, *, scored: bool = True, unlabelled: bool = False) -> Iterator[pa.RecordBatch]:
        for batch in self.answered:
            columns = {end: self.ids.take(batch[end]) for end in ("source", "target")}
            columns |= {"rank": batch["rank"]} if "rank" in batch.schema.names else {}
            columns |= self.objective.columns(_matrix(batch["answers"]))
            if "role" in batch.schema.names:
                columns["label"] = self.objective.named(_matrix(batch["label"]))
                columns["split"] = pa.array([None, *ROLE_NAMES.values()]).take(batch["role"])
            yield with_types(pa.record_batch(columns), self.types, batch["source"].to_numpy())

    def labelled(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The answers, labels and roles of held-out pairs."""
        for batch in self.answered if "role" in self.answered[0].schema.names else ():
            yield _matrix(batch["answers"]), _matrix(batch["label"]), _matrix(batch["role"])

    def scores(self) -> dict[str, float]:
        """``<role>_<metric>``, for every metric of the task."""
        scores: dict[str, float] = {}
        for role, name in ROLE_NAMES.items():
            scorer = self.objective.scorer(self.objective.metrics, torch.device("cpu"))
            for answers, labels, roles in self.labelled():
                scorer.add(torch.from_numpy(answers[roles == role]), torch.from_numpy(labels[roles == role]))
            scores |= {f"{name}_{key}": score for key, score in scorer.finish(Group()).items() if key != "loss"}
        return scores
