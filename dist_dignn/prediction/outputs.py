"""A stored model's answer for every node. Each worker writes its own rows, and the driver reads them in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.errors import TrainingError
from dist_dignn.graph.block import TEST, as_rows
from dist_dignn.job import Job
from dist_dignn.loaders.batch import Batch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.layerwise import infer
from dist_dignn.models.stack import Stack
from dist_dignn.prediction.model_store import ModelInfo, load_model
from dist_dignn.storage import Location
from dist_dignn.tasks.task import scoring_views

OUTPUTS = ".outputs"


def output_file(job: Job, rank: int) -> Location:
    return job.out / OUTPUTS / f"{rank}.arrow"


def model_inputs(model: Stack, data: WorkerData, shown: np.ndarray | None = None) -> Batch:
    """The labels that it may read are the training nodes', unless ``shown`` has a weight for each node's."""
    batch = data.for_split(0)
    if shown is not None:
        weights = data.upload(shown[data.shard.ids]).to(batch.dtype)
        labels = torch.where((weights > 0) & (data.labels < model.outputs), data.labels.long(), -1)
        batch = replace(batch, input_labels=labels, label_weights=weights)
    return model.prepared(batch)


def _past_outputs(model: Stack, job: Job, data: WorkerData, shown: np.ndarray | None) -> tuple[Tensor, Tensor]:
    """In a split by time: the outputs of the training and validation nodes on their own graphs, and which those are."""
    outputs = torch.zeros(len(data.whole.ids), model.outputs, dtype=data.whole.dtype, device=data.device)
    earlier = torch.zeros(len(outputs), dtype=torch.bool, device=data.device)
    for view, role in scoring_views(job, data):
        if role is not None and role != TEST:
            own = data.roles[:, 0].eq(role)
            earlier |= own
            for piece in infer(model, model_inputs(model, view, shown), job.eval_budget, job.partition.info.most_rows):
                outputs[piece.rows] = torch.where(own[piece.rows, None], piece.outputs, outputs[piece.rows])
    return outputs, earlier


def write_outputs(
    job: Job, data: WorkerData, folder: Location, embeddings: bool, shown: np.ndarray | None = None
) -> None:
    """``folder`` holds the model.

    The ``answers`` see every edge. In a split by time, ``past_answers`` see only the edges that the node's own set may.
    """
    info = ModelInfo.read(folder)
    own_graph = job.partition.info.graph.fingerprint == info.graph.fingerprint
    model = load_model(folder, data.whole.ids, own_graph=own_graph)
    info = info if own_graph else info.of_network()
    types = {"node": pa.int64(), "answers": pa.list_(pa.float64(), info.graph.outputs)}
    types |= {"embedding": pa.list_(pa.float32(), model.width)} if embeddings else {}
    past = _past_outputs(model, job, data, shown) if job.partition.info.graph.cut_times else None
    types |= {"past_answers": types["answers"]} if past else {}
    finite = True
    batch = model_inputs(model, data, shown)
    objective = info.objective
    with output_file(job, data.whole.group.rank).create() as file, pa.ipc.new_file(file, pa.schema(types)) as writer:
        for piece in infer(model, batch, job.eval_budget, job.partition.info.most_rows, embeddings=embeddings):
            answers = objective.answers(piece.outputs)
            finite &= bool(answers.isfinite().all())
            nodes = data.whole.ids[piece.rows].cpu().numpy()
            columns = [pa.array(nodes), as_rows(answers.cpu().numpy(), np.float64)]
            if embeddings and piece.embedding is not None:
                columns.append(as_rows(piece.embedding.cpu().numpy(), np.float32))
            if past:
                outputs, earlier = (tensor[piece.rows] for tensor in past)
                past_answers = torch.where(earlier[:, None], objective.answers(outputs), answers)
                columns.append(as_rows(past_answers.cpu().numpy(), np.float64))
            writer.write_batch(pa.record_batch(columns, pa.schema(types)))
    if data.whole.group.sum(torch.tensor(int(not finite))):
        raise TrainingError(
            "The model's output on this graph is NaN or infinite. Check that its features and edge weights have the "
            "scale of those that the model was trained on."
        )


@dataclass(frozen=True, eq=False)
class Outputs:
    """What the workers of a job wrote, mapped into memory."""

    parts: list[tuple[np.ndarray, np.ndarray, pa.Table]]
    """Each worker's nodes in ascending order, their rows, and its table."""

    @classmethod
    def of(cls, job: Job) -> "Outputs":
        ranks = range(len(job.partition.info.shards))
        tables = [pa.ipc.open_file(output_file(job, rank).open(mapped=True)).read_all() for rank in ranks]
        nodes = [table["node"].to_numpy() for table in tables]
        orders = [np.argsort(numbers) for numbers in nodes]
        return cls(
            [(numbers[order], order, table) for numbers, order, table in zip(nodes, orders, tables, strict=True)]
        )

    def rows(self, first: int, count: int) -> dict[str, np.ndarray]:
        """Of those among consecutive nodes that have an answer.

        Returns:
            ``node``, ``answers``, the ``past_answers`` that scores and curves are made from, and perhaps ``embedding``.
        """

        def pieces() -> Iterator[pa.RecordBatch]:
            for nodes, order, table in self.parts:
                wanted = np.sort(order[slice(*np.searchsorted(nodes, [first, first + count]))])
                start = 0
                # Batch by batch, since a take from the whole table would first copy it.
                for batch in table.to_batches():
                    here = wanted[slice(*np.searchsorted(wanted, [start, start + len(batch)]))]
                    yield batch.take(here - start)
                    start += len(batch)

        table = pa.Table.from_batches(pieces(), self.parts[0][2].schema).sort_by("node")
        rows = {name: table[name].combine_chunks() for name in table.column_names[1:]}
        matrices = {name: row.flatten().to_numpy().reshape(-1, row.type.list_size) for name, row in rows.items()}
        return {"node": table["node"].to_numpy(), "past_answers": matrices["answers"], **matrices}
