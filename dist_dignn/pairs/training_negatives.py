"""Negatives for training links: some uniform, and some hard ones, which are the ends of short walks.

A draw depends on its id alone, so any number of workers draws the same pairs.
"""

from dataclasses import dataclass

import numpy as np

from dist_dignn.graph.block import index_among_equals
from dist_dignn.pairs import paths
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.config import LinkConfig
from dist_dignn.pairs.draws import Draws

MAX_LINKS_A_SOURCE = 16
"""In one fold. Every source counts the same in the metrics of lists, so a few must not fill the loss."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """This worker's share of the pairs that may yet be links.

    Attributes:
        ends: (2, pairs).
        ids: (pairs,), which differ over all workers.
        unbiased: (pairs,). It marks uniform pairs, about one for each link.
        uniform: The number of uniform draws of all workers.
        columns: Those of ``count_paths`` whose sum is a pair's steps.
        rates: (nodes,). Times its steps, how many uniform draws would give a pair from that node as often as the walks.
    """

    ends: np.ndarray
    ids: np.ndarray
    unbiased: np.ndarray
    uniform: float
    columns: list[int]
    rates: np.ndarray

    def frequencies(self, sources: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How many uniform draws would give each pair as often as all draws do. ``counts`` are of ``count_paths``."""
        return self.uniform + self.rates[sources] * counts[:, self.columns].sum(1)


def draw_pairs(
    graph: Adjacency,
    links: int,
    choices: tuple[np.ndarray, np.ndarray],
    two_sided: bool,
    possible: int,
    config: LinkConfig,
    draws: Draws,
) -> Drawn:
    """Draw both ends for so many ``links`` of all workers, among so many ``possible`` pairs."""
    group = graph.owners.group
    lengths = {3: paths.THREE_STEPS} if two_sided else {2: paths.TWO_STEPS, 3: paths.THREE_STEPS}
    walks = int(links * config.negatives * config.hard_negatives / len(lengths))
    uniform = links * config.negatives - walks * len(lengths)
    ids = [np.arange(group.rank, uniform, group.size)]
    ends = [np.stack([draws.among(f"end {end}", ids[0], nodes) for end, nodes in enumerate(choices)])]
    for kind, hops in enumerate(lengths):
        some = uniform + kind * walks + np.arange(group.rank, walks, group.size)
        starts = paths.draw_starts(graph, some, draws)
        kept, targets = paths.walk(graph, starts, hops, some, draws)
        ids.append(some[kept])
        ends.append(np.stack([starts[kept], targets]))
    every = np.concatenate(ids)
    rates = np.broadcast_to(2 * walks * possible / max(graph.entries, 1), graph.nodes)
    return Drawn(np.hstack(ends), every, every < min(links, uniform), uniform, list(lengths.values()), rates)


def draw_targets(
    graph: Adjacency,
    links: int,
    sources: np.ndarray,
    numbers: np.ndarray,
    targets: np.ndarray,
    config: LinkConfig,
    draws: Draws,
) -> Drawn:
    """Keep the sources of the links, since a list never compares two, and draw among the ``targets``.

    Args:
        links: How many all workers have.
        sources: Of this worker's links.
        numbers: Of their rows in the edge table.
    """
    each = config.negatives
    slots = np.tile(np.arange(each), len(sources))
    ids = (each * numbers).repeat(each) + slots
    ends = np.stack([sources.repeat(each), draws.among("target", ids, targets)])
    is_uniform = slots + draws.uniform("kind", numbers).repeat(each) >= each * config.hard_negatives
    hard = np.flatnonzero(~is_uniform)
    arrived, reached = paths.walk(graph, ends[0, hard], 3, ids[hard], draws)
    ends[1, hard[arrived]] = reached
    kept = np.concatenate([np.flatnonzero(is_uniform), hard[arrived]])
    unbiased = is_uniform & (slots == each - 1)
    walks = links * each * config.hard_negatives
    rates = walks * len(targets) / graph.degrees.clip(1)
    return Drawn(ends[:, kept], ids[kept], unbiased[kept], links * each - walks, [paths.THREE_STEPS], rates)


def some_of_each(sources: np.ndarray, numbers: np.ndarray, draws: Draws) -> np.ndarray:
    """The indices of at most ``MAX_LINKS_A_SOURCE`` of each source, which has all of its links here."""
    order = np.lexsort([draws.uniform("chosen", numbers), sources])
    return order[index_among_equals(sources[order]) < MAX_LINKS_A_SOURCE]
