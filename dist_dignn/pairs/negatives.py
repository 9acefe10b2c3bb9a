"""Negatives for held-out links, which resemble the links in all that the split itself gives away.

A node is in an edge list only because it has an edge. If none of its edges trains, one must be held out, so against
uniform negatives a model would find held-out links just by their nodes of degree zero.
"""

from collections.abc import Callable

import numpy as np

ATTEMPTS = 32
"""The draws for a link that keep its source, and after them those that do not."""


class Strata:
    """Nodes in groups, within which one node may stand in for another."""

    def __init__(self, strata: np.ndarray) -> None:
        """``strata`` has a non-negative number for each node."""
        self._strata = strata
        self._members = np.argsort(strata, kind="stable")
        self._sizes = np.bincount(strata)
        self._starts = self._sizes.cumsum() - self._sizes

    def draw_like(self, nodes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each of ``nodes``, one that is drawn uniformly from its stratum."""
        strata = self._strata[nodes]
        return self._members[self._starts[strata] + random.integers(self._sizes[strata])]


def draw_matched(
    links: np.ndarray,
    strata: Strata,
    keep_sources: bool,
    are_allowed: Callable[[np.ndarray, np.ndarray], np.ndarray],
    keys: Callable[[np.ndarray, np.ndarray], np.ndarray],
    random: np.random.Generator,
) -> np.ndarray:
    """One negative for each link, by rejection sampling. No pair is drawn twice.

    Args:
        links: Sources and targets, of shape (2, links).
        strata: Each end of a negative is from the stratum of the link's end.
        keep_sources: Whether a negative has its link's own source, as long as that has a target left.
        are_allowed: Tells from sources and targets which pairs may be negatives.
        keys: Gives equal numbers to equal pairs.

    Returns:
        Sources and targets, of shape (2, links). Both are −1 where no pair was found.
    """
    negatives = np.full(links.shape, -1, np.int64)
    for keeps_source in [keep_sources] * ATTEMPTS + [False] * ATTEMPTS:
        found = negatives[0] >= 0
        if found.all():
            break
        waiting = np.flatnonzero(~found)
        sources = links[0, waiting] if keeps_source else strata.draw_like(links[0, waiting], random)
        targets = strata.draw_like(links[1, waiting], random)
        drawn = keys(sources, targets)
        accepted = np.unique(drawn, return_index=True)[1]
        accepted = accepted[are_allowed(sources[accepted], targets[accepted])]
        accepted = accepted[~np.isin(drawn[accepted], keys(*negatives[:, found]))]
        negatives[:, waiting[accepted]] = sources[accepted], targets[accepted]
    return negatives
