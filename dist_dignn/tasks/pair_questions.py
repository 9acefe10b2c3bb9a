"""What a model of pairs can be asked, and how its answers are listed. Workers take turns at a question's chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import ENDS, NodeTypes, with_types
from dist_dignn.graph.store import SOURCE_SIDE
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.lists import Shortlist
from dist_dignn.pairs.splits import FOLDS, draw_folds
from dist_dignn.tasks.list_scores import ListScores
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.pair_scorer import PAIRS_AT_ONCE, PairScorer
from dist_dignn.tasks.query import Inference, split_masks, split_names


def _answers(pairs: EdgeRows, order: np.ndarray, values: np.ndarray) -> Answers:
    return Answers(np.stack([pairs.sources, pairs.targets], 1), order=order, values=values)


def _chunks(count: int, size: int, inference: Inference) -> list[np.ndarray]:
    """This worker's among those of ``count`` rows."""
    group = inference.data.whole.group
    starts = range(0, max(count, 1), size)[group.rank :: group.size]
    return [np.arange(first, min(first + size, count)) for first in starts]


@dataclass(frozen=True, eq=False)
class PairQuestion:
    """``kind`` is the task's view of a graph, and ``trained`` the manifest of the training graph."""

    kind: type[PairGraph]
    trained: GraphInfo

    def graph(self, inference: Inference) -> PairGraph:
        store = inference.job.partition.store
        assert store is not None
        return self.kind(store, self.trained, inference.job.config, inference.match, inference.data.device)

    def other_scores(self, inference: Inference) -> dict[str, float]:
        return {}


class HeldOut(PairQuestion):
    """The first split's validation and test pairs, on the graph of its training edges."""

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        split = graph.split(0)
        pairs = graph.held_out(split, 0)
        scorer = PairScorer(inference, graph, split.visible)
        for rows in _chunks(len(pairs), PAIRS_AT_ONCE, inference):
            some = pairs[rows]
            yield replace(_answers(some, rows, scorer.values(some)), labels=some.labels, roles=some.roles)


class HeldOutLinks(HeldOut):
    """With the scores of each source's list, where a model is judged by those."""

    def other_scores(self, inference: Inference) -> dict[str, float]:
        graph = self.graph(inference)
        assert isinstance(graph, Links)
        return ListScores(inference, graph, graph.split(0)).in_full().get("model", {}) if graph.scores_lists else {}


class EveryEdge(PairQuestion):
    """Each row of the edge table, on the graph without its fold. So no answer has seen its own label."""

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        folds = draw_folds(graph.groups, np.arange(len(graph.edges)), graph.random("every edge"))
        for fold in range(FOLDS):
            scorer = PairScorer(inference, graph, folds != fold)
            hidden = np.flatnonzero(folds == fold)
            for chunk in _chunks(len(hidden), PAIRS_AT_ONCE, inference):
                pairs = graph.edges[hidden[chunk]]
                yield _answers(pairs, hidden[chunk], scorer.values(pairs))
            del scorer


@dataclass(frozen=True, eq=False)
class GivenPairs(PairQuestion):
    """A pair that may be a row of the graph is answered on the graph without it, or it would read its label."""

    pairs: EdgeRows

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        folds = graph.folds_of(self.pairs)
        for fold in np.unique(folds).tolist():
            scorer = PairScorer(inference, graph, graph.without_fold(fold))
            chosen = np.flatnonzero(folds == fold)
            for chunk in _chunks(len(chosen), PAIRS_AT_ONCE, inference):
                pairs = self.pairs[chosen[chunk]]
                yield _answers(pairs, chosen[chunk], scorer.values(pairs))
            del scorer


@dataclass(frozen=True, eq=False)
class TopK(PairQuestion):
    """The ``k`` likeliest new targets of each of the ``sources``. One past the graph's nodes gets the popular list."""

    k: int
    sources: np.ndarray

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        assert isinstance(graph, Links)
        every_edge = np.ones(len(graph.edges), bool)
        scorer = PairScorer(inference, graph, every_edge)
        view = graph.view(every_edge)
        candidates = Candidates(graph, view, self.k)
        for chunk in _chunks(len(self.sources), max(1, PAIRS_AT_ONCE // candidates.each), inference):
            new = self.sources[chunk] >= graph.nodes
            if new.any():
                shortlist = candidates.of_new_sources(self.sources[chunk[new]])
                yield self._best(shortlist, shortlist.shares, chunk[new])
            shortlist = candidates.of(self.sources[chunk[~new]])
            scores = shortlist.or_popular(scorer.values_of(view.describe(shortlist.pairs))[:, 0])
            yield self._best(shortlist, scores, chunk[~new])

    def _best(self, shortlist: Shortlist, scores: np.ndarray, order: np.ndarray) -> Answers:
        best, ranks = shortlist.best(scores, self.k)
        answers = _answers(shortlist.pairs[best], order[shortlist.indices[best]], scores[best, None])
        return replace(answers, ranks=ranks, popular=shortlist.popular[best].astype(np.int8))


@dataclass(frozen=True, eq=False)
class PairListing:
    """A row for each pair. In a bipartite graph, it ends in the type of its source."""

    ids: pa.Array
    types: NodeTypes | None

    def with_sources(self, ids: pa.Array) -> "PairListing":
        """With more nodes of the sources' type, after those of the graph."""
        assert self.types is not None
        types = replace(self.types, sides=np.append(self.types.sides, np.full(len(ids), SOURCE_SIDE)))
        return PairListing(pa.concat_arrays([self.ids, ids.cast(self.ids.type)]), types)

    def rows(self, answers: Answers, objective: Objective) -> pa.RecordBatch:
        columns = {end: self.ids.take(nodes) for end, nodes in zip(ENDS, answers.nodes.T, strict=True)}
        if answers.ranks is not None:
            columns["rank"] = pa.array(answers.ranks)
        columns |= objective.columns(answers.values)
        if answers.popular is not None:
            columns["popular"] = pa.array(answers.popular > 0)
        if answers.labels is not None and answers.roles is not None:
            columns |= {"label": objective.named(answers.labels), "split": split_names(answers.roles)}
        return with_types(pa.record_batch(columns), self.types, answers.nodes[:, 0])

    def scored_sets(self, answers: Answers) -> dict[str, np.ndarray]:
        return {} if answers.roles is None else split_masks(answers.roles)
