"""Which rows of the edge table train, validate and test. Rows of one group always go together."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.splits import cuts_by_time

FOLDS = 10
"""So many steps make a pass over the training edges. Each hides one share of them, and asks for it."""
NO_FOLD = -1
HISTORY = 0.3
"""In folds by time, this share of the training edges comes before the first fold."""


@dataclass(frozen=True, eq=False)
class EdgeSplit:
    groups: np.ndarray
    """Each row's, numbered from 0."""
    asked: np.ndarray
    """Whether the row is an example."""
    roles: np.ndarray
    """A row that is ``UNUSED`` is in the graph, but is no example."""

    @classmethod
    def of(
        cls, edges: EdgeRows, groups: np.ndarray, asked: np.ndarray, held_out: tuple[float, float], number: int
    ) -> "EdgeSplit":
        """The user's own split, or else by time, or else at random. ``held_out`` are the shares of the last two."""
        roles = np.zeros(groups.max(initial=-1) + 1, np.int8)
        examples = np.flatnonzero(np.bincount(groups[asked], minlength=len(roles)))
        if edges.roles is not None:
            np.maximum.at(roles, groups, edges.roles)
            return cls(groups, asked, roles[groups])
        if edges.times is None:
            order = np.full(len(roles), -np.inf)
            order[examples] = np.random.default_rng(number).permutation(len(examples))
        else:
            np.minimum.at(order := np.full(len(roles), np.inf), groups, edges.times)
        if not (cuts := cuts_by_time(order[examples], held_out)):
            return cls(groups, asked, np.full(len(groups), UNUSED, np.int8))
        roles = np.select([order >= cuts[1], order >= cuts[0]], [TEST, VAL], TRAIN).astype(np.int8)
        return cls(groups, asked, roles[groups])

    @property
    def visible(self) -> np.ndarray:
        """The rows of the graph that is trained on."""
        return (self.roles != VAL) & (self.roles != TEST)

    def examples(self, role: int) -> np.ndarray:
        return np.flatnonzero(self.asked & (self.roles == role))

    def count_groups(self, role: int) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[self.examples(role)])))


def draw_folds(groups: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For every row, the fold of its group; ``NO_FOLD`` if none of ``rows`` is in that group."""
    folds = np.full(groups.max(initial=-1) + 1, NO_FOLD, np.int8)
    chosen = np.flatnonzero(np.bincount(groups[rows]))
    folds[chosen] = random.permutation(len(chosen)) % FOLDS
    return folds[groups]


@dataclass(frozen=True, eq=False)
class Folds:
    """The training examples in ``FOLDS`` parts.

    Attributes:
        numbers: Each row's fold, or ``NO_FOLD``.
    """

    numbers: np.ndarray

    def hidden(self, fold: int) -> np.ndarray:
        """The rows that are hidden while that fold is asked for."""
        return self.numbers == fold


@dataclass(frozen=True, eq=False)
class Periods(Folds):
    """Folds that follow each other in time. Each is a forecast from what came before it, as the test is."""

    times: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, rows: np.ndarray, times: np.ndarray, random: np.random.Generator) -> "Periods":
        """A group has the time of the first of its ``rows``. Groups of one time may fall into different folds."""
        firsts = np.full(groups.max() + 1, np.inf)
        np.minimum.at(firsts, groups[rows], times[rows])
        shuffled = random.permutation(np.flatnonzero(np.isfinite(firsts)))
        asked = shuffled[np.argsort(firsts[shuffled], kind="stable")][int(HISTORY * len(shuffled)) :]
        folds = np.full(len(firsts), NO_FOLD, np.int8)
        folds[asked] = FOLDS * np.arange(len(asked)) // len(asked)
        return cls(folds[groups], times)

    def hidden(self, fold: int) -> np.ndarray:
        return (self.numbers >= fold) | (self.times > self.times[self.numbers == fold].min())
