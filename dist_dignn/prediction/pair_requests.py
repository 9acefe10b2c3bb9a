"""What a model of pairs can be asked. Workers take turns at the chunks of a request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import as_rows
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.splits import FOLDS, draw_folds
from dist_dignn.prediction.pair_scorer import PAIRS_AT_ONCE, PairScorer
from dist_dignn.storage import Location

ScorerFor = Callable[[np.ndarray], PairScorer]
"""From the visible rows of the edge table. Every worker must make the same calls."""


def _answered(numbers: np.ndarray, pairs: EdgeRows, answers: np.ndarray, **more: np.ndarray) -> pa.RecordBatch:
    """``numbers`` give the rows' order among those of all workers."""
    columns = {"number": numbers, "source": pairs.sources, "target": pairs.targets, "answers": answers, **more}
    return pa.record_batch({name: as_rows(v, v.dtype.type) if v.ndim == 2 else v for name, v in columns.items()})


def _chunks(count: int, size: int, turn: slice) -> list[np.ndarray]:
    return [np.arange(first, min(first + size, count)) for first in range(0, max(count, 1), size)[turn]]


class Request:
    in_order: ClassVar[bool] = True
    """Whether the chunks follow each other."""

    def answer(self, graph: PairGraph, scorer_for: ScorerFor, turn: slice) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError


class HeldOut(Request):
    """The first split's validation and test pairs, on the graph that was trained on."""

    def answer(self, graph: PairGraph, scorer_for: ScorerFor, turn: slice) -> Iterator[pa.RecordBatch]:
        split = graph.split(0)
        pairs = graph.held_out(split, 0)
        scorer = scorer_for(split.visible)
        for rows in _chunks(len(pairs), PAIRS_AT_ONCE, turn):
            some = pairs[rows]
            assert some.labels is not None and some.roles is not None
            yield _answered(rows, some, scorer.answers(some), label=some.labels, role=some.roles)


class EveryEdge(Request):
    """Each row of the edge table, on the graph without its fold. So no answer has seen its own label."""

    in_order = False

    def answer(self, graph: PairGraph, scorer_for: ScorerFor, turn: slice) -> Iterator[pa.RecordBatch]:
        folds = draw_folds(graph.groups, np.arange(len(graph.edges)), graph.random("every edge"))
        for fold in range(FOLDS):
            scorer = scorer_for(folds != fold)
            hidden = np.flatnonzero(folds == fold)
            for rows in (hidden[chunk] for chunk in _chunks(len(hidden), PAIRS_AT_ONCE, turn)):
                yield _answered(rows, graph.edges[rows], scorer.answers(graph.edges[rows]))
            del scorer


@dataclass(frozen=True)
class GivenPairs(Request):
    file: Location
    """The batches of an ``EdgeRows``."""

    def answer(self, graph: PairGraph, scorer_for: ScorerFor, turn: slice) -> Iterator[pa.RecordBatch]:
        """A pair that may be a row of the graph is answered on the graph without it, or it would read its label."""
        reader = pa.ipc.open_file(self.file.open(mapped=True))
        chunks = [EdgeRows.from_arrow(reader.get_batch(number)) for number in range(reader.num_record_batches)]
        folds = [graph.folds_of(pairs) for pairs in chunks]
        answers = {
            number: np.empty((len(chunks[number]), graph.trained.outputs)) for number in range(len(chunks))[turn]
        }
        for fold in np.unique(np.concatenate(folds)).tolist():
            scorer = scorer_for(graph.without_fold(fold))
            for number, own in answers.items():
                chosen = folds[number] == fold
                own[chosen] = scorer.answers(chunks[number][chosen])
            del scorer
        for number, own in answers.items():
            yield _answered(np.full(len(own), number), chunks[number], own)


@dataclass(frozen=True, eq=False)
class TopK(Request):
    k: int
    sources: np.ndarray

    def answer(self, graph: PairGraph, scorer_for: ScorerFor, turn: slice) -> Iterator[pa.RecordBatch]:
        assert isinstance(graph, Links)
        scorer = scorer_for(np.ones(len(graph.edges), bool))
        candidates = Candidates(graph, scorer.view.structure, self.k)
        for rows in _chunks(len(self.sources), max(1, PAIRS_AT_ONCE // candidates.each), turn):
            places, targets = candidates.of(self.sources[rows])
            pairs = EdgeRows.plain(self.sources[rows][places], targets)
            answers = scorer.answers(pairs)
            order = np.lexsort([-answers[:, 0], places])
            ranks = 1 + np.arange(len(places)) - np.searchsorted(places, places)
            best = order[ranks <= self.k]
            ranks = ranks[ranks <= self.k]
            yield _answered(rows[places[best]], pairs[best], answers[best], rank=ranks)
