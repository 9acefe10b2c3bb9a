"""The folds of the training examples. Each is hidden while it is asked for."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.arrays import count, least
from dist_dignn.distributed.ranking import Places, runs
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.rows import PairRows

FOLDS = 10
"""So many steps make a pass over the training edges."""
NO_FOLD = -1
HISTORY = 0.3
"""In folds by time, this share of the training edges comes before the first fold."""
TIE_BREAKERS = 2**30


def draw_folds(group: Group, homes: np.ndarray, nodes: int, random: np.random.Generator) -> np.ndarray:
    """A fold for each thing, from the ascending positions of their ``homes``. The folds are of one size."""
    places = Places(group, [homes], nodes)
    folds = np.resize(np.arange(FOLDS, dtype=np.int8), places.size)
    random.shuffle(folds)
    return folds[places.of(homes)]


@dataclass(frozen=True, eq=False)
class Folds:
    """Examples in ``FOLDS`` parts.

    Attributes:
        numbers: The fold of each of this worker's rows; ``NO_FOLD`` if no example is in its group.
    """

    numbers: np.ndarray

    @classmethod
    def drawn(cls, group: Group, rows: PairRows, examples: np.ndarray, random: np.random.Generator) -> "Folds":
        folds = np.full(rows.group_count, NO_FOLD, np.int8)
        chosen = rows.groups_of(examples)
        folds[chosen] = draw_folds(group, rows.homes(chosen), rows.keys.nodes, random)
        return cls(folds[rows.groups])

    def hidden(self, fold: int) -> np.ndarray:
        """The rows that are hidden while that fold is asked for."""
        return self.numbers == fold


@dataclass(frozen=True, eq=False)
class Periods(Folds):
    """Folds that follow each other in time. Each is a forecast from what came before it, as the test is.

    Attributes:
        times: Of the rows.
        starts: Of the folds.
    """

    times: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, group: Group, rows: PairRows, examples: np.ndarray, draws: Draws) -> "Periods":
        """A group has the time of the first of its ``examples``. Groups of one time may fall into different folds."""
        times = rows.edges.times
        assert times is not None
        chosen, firsts = np.unique(rows.groups[examples], return_index=True)
        ties = draws.below("ties", rows.numbers[examples[firsts]], TIE_BREAKERS)
        earlier = runs(group, rows.first_times(examples)[chosen])[0]
        places = runs(group, earlier * TIE_BREAKERS + ties)[0]
        size = count(group, len(chosen))
        history = int(HISTORY * size)
        folds = np.full(rows.group_count, NO_FOLD, np.int8)
        folds[chosen] = np.where(places < history, NO_FOLD, FOLDS * (places - history) // (size - history))
        numbers = folds[rows.groups]
        starts = np.array([times[numbers == fold].min(initial=np.inf) for fold in range(FOLDS)])
        return cls(numbers, times, least(group, starts))

    def hidden(self, fold: int) -> np.ndarray:
        return (self.numbers >= fold) | (self.times > self.starts[fold])
