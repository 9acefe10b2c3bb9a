"""How answers get from the workers to the driver. Each worker writes its own, and the driver reads all in order."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.distributed import Group
from dist_dignn.graph.block import BLOCK_ELEMENTS
from dist_dignn.graph.examples import Answers
from dist_dignn.job import Job
from dist_dignn.storage import Location

OUTPUTS = ".outputs"


def _file(job: Job, rank: int) -> Location:
    return job.out / OUTPUTS / f"{rank}.arrow"


def write_answers(job: Job, group: Group, answers: Iterator[Answers]) -> None:
    """Every worker must call it. It returns once all have written theirs."""
    batches = (some.to_arrow() for some in answers)
    first = list(itertools.islice(batches, 1))
    schema = first[0].schema if first else pa.schema([])
    with _file(job, group.rank).create() as file, pa.ipc.new_file(file, schema) as writer:
        for batch in itertools.chain(first, batches):
            writer.write_batch(batch)
    group.gather(None)


@dataclass(frozen=True)
class UnorderedOutputs:
    """What the workers of these ``ranks`` wrote, as they wrote it. Only one piece is in memory at a time."""

    job: Job
    ranks: Sequence[int]

    def __iter__(self) -> Iterator[Answers]:
        for rank in self.ranks:
            reader = pa.ipc.open_file(_file(self.job, rank).open(mapped=True))
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                step = _rows_a_piece(batch.schema)
                for first in range(0, len(batch) or 1, step):
                    yield Answers.from_arrow(pa.Table.from_batches([batch[first : first + step]]))


def _rows_a_piece(schema: pa.Schema) -> int:
    width = sum(getattr(field.type, "list_size", 1) for field in schema)
    return max(1, BLOCK_ELEMENTS // (width + 64))


@dataclass(frozen=True, eq=False)
class _Share:
    """One worker's answers: the ascending values of their ``order``, and the rows of ``table`` that have those."""

    order: np.ndarray
    rows: np.ndarray
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "_Share":
        order = table["order"].to_numpy()
        rows = np.argsort(order, kind="stable")
        return cls(order[rows], rows, table)

    def between(self, low: int, high: int) -> Iterator[pa.RecordBatch]:
        wanted = np.sort(self.rows[slice(*np.searchsorted(self.order, [low, high]))])
        start = 0
        for batch in self.table.to_batches():  # A take from the whole table would first copy it.
            here = wanted[slice(*np.searchsorted(wanted, [start, start + len(batch)]))]
            yield batch.take(here - start)
            start += len(batch)


class Outputs:
    """What the workers of a job wrote. Iterating gives it in order and in pieces, of which there is at least one."""

    def __init__(self, job: Job) -> None:
        files = (_file(job, rank).open(mapped=True) for rank in range(len(job.partition.info.shards)))
        tables = [pa.ipc.open_file(file).read_all() for file in files]
        self._shares = [_Share.of(table) for table in tables if table.num_columns]

    def __iter__(self) -> Iterator[Answers]:
        schema = self._shares[0].table.schema
        step = max(1, _rows_a_piece(schema) // len(self._shares))
        cuts = np.unique(np.concatenate([share.order[step::step] for share in self._shares]))
        for low, high in itertools.pairwise([0, *cuts[cuts > 0], np.iinfo(np.int64).max]):
            batches = [batch for share in self._shares for batch in share.between(low, high)]
            yield Answers.from_arrow(pa.Table.from_batches(batches, schema).sort_by("order"))
