"""Negatives for training links: some uniform, and some hard ones, which are the ends of short walks."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.pairs import paths
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.config import LinkConfig

MAX_LINKS_A_SOURCE = 16
"""In one fold. Every source counts the same in the metrics of lists, so a few must not fill the loss."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """Pairs that may yet be links.

    Attributes:
        uniform: (2, pairs).
        walked: (2, pairs).
        columns: Those of ``count_paths`` whose sum is a pair's steps.
        rates: (nodes,). Times its steps, how many uniform draws would give a pair from that node as often as the walks.
    """

    uniform: np.ndarray
    walked: np.ndarray
    columns: list[int]
    rates: np.ndarray

    def frequencies(self, sources: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How many uniform draws would give each pair as often as all draws do. ``counts`` are of ``count_paths``."""
        return self.uniform.shape[1] + self.rates[sources] * counts[:, self.columns].sum(1)


def draw_pairs(
    graph: Adjacency,
    links: int,
    ends: tuple[np.ndarray, np.ndarray] | None,
    possible: int,
    config: LinkConfig,
    random: np.random.Generator,
) -> Drawn:
    """Draw both ends, among so many ``possible`` pairs. In a bipartite graph, ``ends`` are its two sides."""
    count = links * config.negatives
    lengths = {3: paths.THREE_STEPS} if ends else {2: paths.TWO_STEPS, 3: paths.THREE_STEPS}
    walks = int(count * config.hard_negatives / len(lengths))
    uniform = [random.choice(nodes, count - walks * len(lengths)) for nodes in ends or (graph.nodes, graph.nodes)]
    walked = [paths.draw_walks(graph, hops, walks, random) for hops in lengths]
    rates = np.full(graph.nodes, 2 * walks * possible / max(len(graph.neighbors), 1))
    return Drawn(np.stack(uniform), np.hstack(walked), list(lengths.values()), rates)


def draw_targets(
    graph: Adjacency, sources: np.ndarray, targets: np.ndarray, config: LinkConfig, random: np.random.Generator
) -> Drawn:
    """Keep the ``sources`` of the links, since a list never compares two, and draw among the ``targets``."""
    count = len(sources) * config.negatives
    walks = int(count * config.hard_negatives)
    starts = np.resize(sources, count)
    uniform = starts[walks:], random.choice(targets, count - walks)
    walked = paths.walk_from(graph, starts[:walks], 3, random)
    return Drawn(np.stack(uniform), np.stack(walked), [paths.THREE_STEPS], walks * len(targets) / graph.degrees.clip(1))


def some_of_each(sources: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The indices of at most ``MAX_LINKS_A_SOURCE`` of each source, in a random order."""
    shuffled = random.permutation(len(sources))
    order = np.argsort(sources[shuffled], kind="stable")
    ascending = sources[shuffled[order]]
    earlier = np.arange(len(sources)) - np.searchsorted(ascending, ascending)
    return shuffled[np.sort(order[earlier < MAX_LINKS_A_SOURCE])]
