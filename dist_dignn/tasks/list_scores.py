"""Recall@k and NDCG@k of the lists that ``--top-k`` would give on the graph of the training edges."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.arrays import rounds, total
from dist_dignn.graph.block import ROLE_NAMES, TEST, VAL, distinct
from dist_dignn.pairs import paths
from dist_dignn.pairs.candidates import Candidates
from dist_dignn.pairs.config import LIST_LENGTHS, LIST_METRICS
from dist_dignn.pairs.keys import among
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.lists import Shortlist
from dist_dignn.pairs.rows import EdgeSplit
from dist_dignn.pairs.structure import PairFeatures
from dist_dignn.tasks.pair_scorer import PAIRS_AT_ONCE, PairScorer
from dist_dignn.tasks.query import Inference

SAMPLED_SOURCES = 2**11
"""Each epoch is validated on at most so many."""
LONGEST = max(LIST_LENGTHS)
DISCOUNTS = 1 / np.log2(2 + np.arange(LONGEST))
HELD_OUT = VAL, TEST
Ranking = Callable[[Shortlist, PairFeatures], np.ndarray]


class _Relevant:
    """A set's links from this worker's nodes. An undirected link counts for both of its ends, unless one is an item."""

    def __init__(self, links: Links, rows: np.ndarray) -> None:
        ends = links.from_sources(links.edges[rows])
        if links.sides is None and links.store.info.symmetric:
            ends = np.hstack([ends, ends[::-1]])
        self._nodes = links.nodes
        self._keys = distinct(links.owners.delivery(ends[0]).send(ends[0] * links.nodes + ends[1]))
        self.counts = total(links.group, np.bincount(self._keys // links.nodes, minlength=links.nodes))

    def scores(self, sources: np.ndarray, shortlist: Shortlist, rows: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(sources, 1 + metrics): whether each has a link in the set, and then ``LIST_METRICS`` of its listed rows."""
        indices = shortlist.indices[rows]
        hits = among(sources[indices] * self._nodes + shortlist.pairs.targets[rows], self._keys)
        counts = self.counts[sources]
        columns = {}
        for k in LIST_LENGTHS:
            found = hits & (ranks <= k)
            gains = np.bincount(indices[found], DISCOUNTS[ranks[found] - 1], len(sources))
            columns[f"recall_at_{k}"] = np.bincount(indices[found], minlength=len(sources)) / counts.clip(1)
            columns[f"ndcg_at_{k}"] = gains / DISCOUNTS.cumsum()[counts.clip(1, k) - 1]
        return np.column_stack([counts > 0, *(columns[name] for name in LIST_METRICS)])


class ListScores:
    """Each metric is a mean over the sources that have a link in the set. Every worker takes its own sources."""

    def __init__(self, inference: Inference, links: Links, split: EdgeSplit) -> None:
        self._inference = inference
        self._links = links
        self._split = split
        self._relevant = {role: _Relevant(links, split.examples(role)) for role in HELD_OUT}

    @property
    def _group(self) -> Group:
        return self._inference.data.whole.group

    def _sources(self, *roles: int) -> np.ndarray:
        order = self._links.keys.order
        return order[np.any([self._relevant[role].counts[order] for role in roles], axis=0)]

    def _chunks(self, view: LinkView, sources: np.ndarray) -> Iterator[tuple[np.ndarray, Shortlist, PairFeatures]]:
        candidates = Candidates(self._links, view, LONGEST)
        own = sources[self._links.owners.owns(sources)]
        for some in rounds(self._group, len(own), max(1, PAIRS_AT_ONCE // candidates.each)):
            shortlist = candidates.of(own[some])
            yield own[some], shortlist, view.describe(shortlist.pairs)

    @cached_property
    def _sample(self) -> list[tuple[np.ndarray, Shortlist, PairFeatures]]:
        """Its features are kept, so that an epoch pays for the head alone."""
        sampled = np.random.default_rng(0).permutation(self._sources(VAL))[:SAMPLED_SOURCES]
        return list(self._chunks(self._links.view(self._split.visible), sampled))

    def after_epoch(self) -> dict[str, float]:
        """``val_<metric>``, of a sample of the sources, if the epoch is chosen by one of these metrics."""
        if self._inference.job.config.metric not in LIST_METRICS or not len(self._sources(VAL)):
            return {}
        scorer = PairScorer(self._inference, self._links, self._split.visible)
        totals = np.zeros(1 + len(LIST_METRICS))
        for sources, shortlist, described in self._sample:
            listed = shortlist.best(shortlist.or_popular(scorer.values_of(described)[:, 0]), LONGEST)
            totals += self._relevant[VAL].scores(sources, shortlist, *listed).sum(0)
        return self._means(totals, VAL)

    def in_full(self) -> dict[str, dict[str, float]]:
        """``<set>_<metric>`` of the ``model``, its ``seen_nodes`` and ``new_nodes``, its rivals and its scorers."""
        vars(self).pop("_sample", None)
        if not len(every := self._sources(*HELD_OUT)):
            return {}
        scorer = PairScorer(self._inference, self._links, self._split.visible)
        view = self._links.view(self._split.visible)
        pipeline = self._inference.pipeline
        scorers = list(pipeline.weights()) if pipeline.blended else []
        totals = defaultdict[str, np.ndarray](lambda: np.zeros((len(HELD_OUT), 1 + len(LIST_METRICS))))
        for sources, shortlist, described in self._chunks(view, every):
            new = view.structure.graph.degrees[sources] == 0
            outputs = scorer.outputs(described)
            rankings = {"model": shortlist.or_popular(scorer.blended(outputs)[:, 0])}
            alone = zip(scorers, outputs, strict=False)
            rankings |= {name: shortlist.or_popular(own[:, 0].cpu().numpy()) for name, own in alone}
            rankings |= {name: rival(shortlist, described) for name, rival in self._rivals(view).items()}
            for name, scores in rankings.items():
                listed = shortlist.best(scores, LONGEST)
                each = np.stack([self._relevant[role].scores(sources, shortlist, *listed) for role in HELD_OUT])
                totals[name] += each.sum(1)
                if name == "model":
                    totals["seen_nodes"] += each[:, ~new].sum(1)
                    totals["new_nodes"] += each[:, new].sum(1)
        subsets = ("seen_nodes", "new_nodes") if self._links.tests_new_nodes(self._split) else ()
        names = "model", *subsets, *self._rivals(view), *scorers
        return {name: self._means(totals[name][0], VAL) | self._means(totals[name][1], TEST) for name in names}

    def _rivals(self, view: LinkView) -> dict[str, Ranking]:
        """They rank the model's candidates, among which are the best of each."""

        def by_target(values: np.ndarray) -> Ranking:
            return lambda shortlist, described: values[shortlist.pairs.targets]

        def by_paths(column: int) -> Ranking:
            return lambda shortlist, described: shortlist.or_popular(described.paths[:, column])

        rivals = {"popularity": by_target(view.structure.graph.degrees)}
        if view.recency:
            rivals["recent_popularity"] = by_target(view.popularity)
        if self._links.sides is None:
            return rivals | {"common_neighbors": by_paths(paths.COMMON), "adamic_adar": by_paths(paths.ADAMIC_ADAR)}
        return rivals | {"three_step_walks": by_paths(paths.THREE_STEPS)}

    def _means(self, totals: np.ndarray, role: int) -> dict[str, float]:
        """From this worker's sums of ``_Relevant.scores``. Every worker must call it."""
        count, *sums = total(self._group, totals).tolist()
        if not count:
            return {}
        return {f"{ROLE_NAMES[role]}_{name}": summed / count for name, summed in zip(LIST_METRICS, sums, strict=True)}
