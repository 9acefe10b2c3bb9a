"""What a model of pairs can be asked, and how its answers are listed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.distributed.arrays import rounds
from dist_dignn.graph.block import as_rows
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import ENDS, NodeTypes, as_given, with_types
from dist_dignn.graph.store import SOURCE_SIDE
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.folds import FOLDS, NO_FOLD, Folds
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.lists import Shortlist
from dist_dignn.tasks.list_scores import ListScores
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.pair_scorer import PAIRS_AT_ONCE, PairScorer
from dist_dignn.tasks.query import Inference, split_masks, split_names


def _answers(pairs: EdgeRows, order: np.ndarray, values: np.ndarray) -> Answers:
    return Answers(np.stack([pairs.sources, pairs.targets], 1), order=order, values=values)


def _scored(
    graph: PairGraph, scorer: PairScorer, pairs: EdgeRows, order: np.ndarray
) -> Iterator[tuple[EdgeRows, Answers]]:
    """This worker's ``pairs`` in chunks, with their answers."""
    for some in rounds(graph.group, len(pairs), PAIRS_AT_ONCE):
        yield pairs[some], _answers(pairs[some], order[some], scorer.values(pairs[some]))


@dataclass(frozen=True, eq=False)
class PairQuestion:
    """``kind`` is the task's view of a graph, and ``trained`` the manifest of the training graph."""

    kind: type[PairGraph]
    trained: GraphInfo

    def graph(self, inference: Inference) -> PairGraph:
        store = inference.job.partition.store
        assert store is not None
        make = partial(self.kind, store, self.trained, inference.job.config, inference.match, inference.data)
        return inference.prepared("graph", make)

    def without_fold(self, inference: Inference, graph: PairGraph, fold: int) -> PairScorer:
        return inference.prepared(("scorer", fold), lambda: PairScorer(inference, graph, graph.without_fold(fold)))

    def other_scores(self, inference: Inference) -> dict[str, float]:
        return {}


class HeldOut(PairQuestion):
    """The first split's validation and test pairs, on the graph of its training edges."""

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        split = graph.split(0)
        for pairs, answers in _scored(graph, PairScorer(inference, graph, split.visible), *graph.held_out(split, 0)):
            yield replace(answers, labels=pairs.labels, roles=pairs.roles)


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
        folds = Folds.drawn(graph.group, graph.rows, np.arange(len(graph.edges)), graph.random("every edge"))
        for hidden in map(folds.hidden, range(FOLDS)):
            chunks = _scored(
                graph, PairScorer(inference, graph, ~hidden), graph.edges[hidden], graph.rows.numbers[hidden]
            )
            yield from (answers for _, answers in chunks)


@dataclass(frozen=True, eq=False)
class GivenPairs(PairQuestion):
    """A pair that may be a row of the graph is answered on the graph without it, or it would read its label."""

    pairs: EdgeRows

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        folds = graph.folds_of(self.pairs)
        for fold in np.unique(folds).tolist():
            chosen = np.flatnonzero((folds == fold) & graph.owners.owns(self.pairs.sources))
            chunks = _scored(graph, self.without_fold(inference, graph, fold), self.pairs[chosen], chosen)
            yield from (answers for _, answers in chunks)


@dataclass(frozen=True, eq=False)
class TopK(PairQuestion):
    """The ``k`` likeliest new targets of each of the ``sources``. One past the graph's nodes gets the popular list."""

    k: int
    sources: np.ndarray

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        assert isinstance(graph, Links)
        scorer = self.without_fold(inference, graph, NO_FOLD)
        view = scorer.view
        assert isinstance(view, LinkView)
        candidates = inference.prepared("candidates", partial(Candidates, graph, view, self.k)).for_lists_of(self.k)
        size = max(1, PAIRS_AT_ONCE // candidates.each)
        known = np.flatnonzero(self.sources < graph.nodes)
        own = known[graph.owners.owns(self.sources[known])]
        for some in rounds(graph.group, len(own), size):
            shortlist = candidates.of(self.sources[own[some]])
            scores = shortlist.or_popular(scorer.values_of(view.describe(shortlist.pairs))[:, 0])
            yield self._best(shortlist, scores, own[some])
        new = np.flatnonzero(self.sources >= graph.nodes)[graph.group.rank :: graph.group.size]
        for first in range(0, len(new), size):
            shortlist = candidates.of_new_sources(self.sources[new[first : first + size]])
            yield self._best(shortlist, shortlist.shares, new[first : first + size])

    def _best(self, shortlist: Shortlist, scores: np.ndarray, order: np.ndarray) -> Answers:
        best, ranks = shortlist.best(scores, self.k)
        answers = _answers(shortlist.pairs[best], order[shortlist.indices[best]], scores[best, None])
        return replace(answers, ranks=ranks, popular=shortlist.popular[best].astype(np.int8))


class NodeEmbeddings(PairQuestion):
    """For each node that a link may end at: its diffused signatures, after what the network gives it, if any."""

    def answer(self, inference: Inference) -> Iterator[Answers]:
        graph = self.graph(inference)
        assert isinstance(graph, Links)
        scorer = self.without_fold(inference, graph, NO_FOLD)
        parts = scorer.embeddings.float().cpu(), torch.from_numpy(scorer.view.structure.positions())
        rows = torch.cat([torch.nn.functional.normalize(part) for part in parts], 1).numpy()
        nodes = graph.owners.ids.astype(np.int64)
        answers = Answers(nodes[:, None], order=nodes, values=np.zeros((len(nodes), 1)), embeddings=rows)
        yield answers[np.isin(nodes, graph.members)]


@dataclass(frozen=True, eq=False)
class PairListing:
    """A row for each pair. In a graph with types, it ends in that of its source.

    Attributes:
        source_type: That of the nodes that edges start at.
        id_type: That of the ids of both ends, where other types have other ids.
    """

    ids: pa.Array
    types: NodeTypes | None
    source_type: int
    id_type: pa.DataType

    @classmethod
    def of(cls, lookup: NodeLookup) -> "PairListing":
        info = lookup.info
        ids = lookup.ids
        if info.relation is None:
            return cls(ids, lookup.of_graph, SOURCE_SIDE, ids.type)
        relation = info.relations[info.relation]
        kinds = {as_given(ids[:0], info, end).type for end in (relation.source, relation.target)}
        return cls(ids, lookup.of_graph, relation.source, kinds.pop() if len(kinds) == 1 else ids.type)

    def with_sources(self, ids: pa.Array) -> "PairListing":
        """With more nodes of the sources' type, after those of the graph."""
        assert self.types is not None
        types = replace(self.types, of_nodes=np.append(self.types.of_nodes, np.full(len(ids), self.source_type)))
        return replace(self, ids=pa.concat_arrays([self.ids, ids.cast(self.ids.type)]), types=types)

    def rows(self, answers: Answers, objective: Objective) -> pa.RecordBatch:
        if answers.embeddings is not None:
            nodes = answers.nodes[:, 0]
            own = {"id": self.ids.take(nodes).cast(self.id_type), "embedding": as_rows(answers.embeddings, np.float32)}
            return with_types(pa.record_batch(own), self.types, nodes)
        ends = zip(ENDS, answers.nodes.T, strict=True)
        columns = {end: self.ids.take(nodes).cast(self.id_type) for end, nodes in ends}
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
