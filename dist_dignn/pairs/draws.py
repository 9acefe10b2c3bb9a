"""Random numbers that belong to a thing, and so are the same on whichever worker holds it."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.kernels import counter_rng


@dataclass(frozen=True)
class Draws:
    """Other ``labels``, or another ``purpose``, give other numbers for the same ``ids``, which are int64."""

    labels: tuple[int | str, ...]

    def uniform(self, purpose: str, ids: np.ndarray) -> np.ndarray:
        """In [0, 1), with 52 bits."""
        high, low = (
            counter_rng.bits(counter_rng.row_keys(counter_rng.stream(*self.labels, purpose, half), ids), ids >> 32)
            for half in range(2)
        )
        return (high << 20 | low >> 12) / 2**52

    def below(self, purpose: str, ids: np.ndarray, limits: np.ndarray | int) -> np.ndarray:
        return (self.uniform(purpose, ids) * limits).astype(np.int64)

    def among(self, purpose: str, ids: np.ndarray, choices: np.ndarray) -> np.ndarray:
        return choices[self.below(purpose, ids, len(choices))]
