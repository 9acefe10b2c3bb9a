"""Counts, recency, means and sums of a node's rows, as of any time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dist_dignn.forecasts.timelines import Timeline, sums_between
from dist_dignn.forecasts.values import RowValues
from dist_dignn.graph.scaling import signed_log
from dist_dignn.graph.typed import ALWAYS

DAY = 86_400
LOG_SCALE = 0.5
"""On every logarithm, so that the network's inputs stay near 1."""


@dataclass(frozen=True)
class Span:
    """The last so many ``rows``, or those in the window of that index; without either, all."""

    rows: int | None = None
    window: int | None = None


EVER = Span()


@dataclass(frozen=True)
class Recipe:
    """Which figures are taken.

    Attributes:
        ages: Of the rows that are so many from the end. 0 is the first.
        means: Of numbers; ``shares`` are those of categories.
    """

    counts: tuple[Span, ...]
    ages: tuple[int, ...]
    means: tuple[Span, ...]
    shares: tuple[Span, ...]
    sums: tuple[Span, ...]


_WINDOWS = tuple(Span(window=index) for index in range(5))
FULL = Recipe(
    counts=(*_WINDOWS, EVER),
    ages=(1, 2, 5, 0),
    means=(Span(1), Span(3), Span(10), Span(30), _WINDOWS[2], EVER),
    shares=(Span(1), Span(10), Span(30), EVER),
    sums=(_WINDOWS[1], _WINDOWS[2], _WINDOWS[3], EVER),
)
SHORT = Recipe(counts=(*_WINDOWS[1:4], EVER), ages=(1,), means=(Span(10), EVER), shares=(), sums=(_WINDOWS[2], EVER))
BRIEF = Recipe(counts=(_WINDOWS[1], _WINDOWS[2], EVER), ages=(1,), means=(Span(20),), shares=(Span(20),), sums=())
OF_PARENTS = Recipe(counts=(EVER,), ages=(), means=(Span(1), Span(10)), shares=(Span(10),), sums=())
UNTIMED = Recipe(counts=(EVER,), ages=(), means=(EVER,), shares=(EVER,), sums=(EVER,))


@dataclass(frozen=True)
class Windows:
    lengths: list[float]
    dated: bool

    def name(self, span: Span) -> str:
        if span == EVER:
            return "all time"
        if span.window is None:
            return "the last row" if span.rows == 1 else f"the last {span.rows} rows"
        length = self.lengths[span.window]
        return f"the last {length / DAY:.4g} days" if self.dated else f"the last {length:.4g} units of time"

    def recency(self, ages: np.ndarray) -> np.ndarray:
        """It falls from about 2 towards 0, which stands for never."""
        unit = self.lengths[0] / 16
        return np.where(np.isfinite(ages), 2 / (1 + LOG_SCALE * np.log1p(ages / unit)), 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Summary:
    """The figures of one ``recipe`` for the rows of a ``timeline``. ``values`` are in its order."""

    name: str
    timeline: Timeline
    values: RowValues
    recipe: Recipe
    windows: Windows

    @cached_property
    def _running(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = self.values
        amounts = values.amounts if self.recipe.sums else values.amounts[:, :0]
        parts = values.scaled[:, values.are_numbers], values.scaled[:, ~values.are_numbers], amounts
        numbers, categories, sums = (self.timeline.running_sums(np.ascontiguousarray(part)) for part in parts)
        return numbers, categories, sums

    def names(self) -> list[str]:
        recipe = self.recipe
        every = np.array(self.values.names, object)
        figures = [f"count in {self.windows.name(span)}" for span in recipe.counts]
        figures += [
            f"recency of {'the first row' if not k else 'the last row' if k == 1 else f'row {k} from the end'}"
            for k in recipe.ages
        ]
        for what, spans, titles in (
            ("mean", recipe.means, every[self.values.are_numbers]),
            ("share", recipe.shares, every[~self.values.are_numbers]),
            ("sum", recipe.sums, every),
        ):
            figures += [f"{what} of {title} in {self.windows.name(span)}" for span in spans for title in titles]
        return [f"{self.name}: {figure}" for figure in figures]

    def __call__(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(nodes, figures), from the rows up to each node's time."""
        timeline = self.timeline
        recipe = self.recipe
        starts = timeline.starts(nodes)
        ends = timeline.ends(nodes, times)
        firsts = {EVER: starts}
        for span in {*recipe.counts, *recipe.means, *recipe.shares, *recipe.sums} - {EVER}:
            if span.window is None:
                firsts[span] = np.maximum(starts, ends - (span.rows or 0))
            else:
                firsts[span] = timeline.ends(nodes, times - self.windows.lengths[span.window])
        columns = [LOG_SCALE * np.log1p(ends - firsts[span])[:, None] for span in recipe.counts]
        for back in recipe.ages:
            places = ends - back if back else starts
            exists = (starts <= places) & (places < ends)
            then = np.full(len(nodes), ALWAYS)
            then[exists] = timeline.times[places[exists]]
            columns.append(self.windows.recency(times - then)[:, None])
        numbers, categories, amounts = self._running
        for running, spans in ((numbers, recipe.means), (categories, recipe.shares)):
            for span in spans:
                sizes = (ends - firsts[span]).clip(min=1).astype(np.float32)
                columns.append(sums_between(running, starts, firsts[span], ends) / sizes[:, None])
        columns += [LOG_SCALE * signed_log(sums_between(amounts, starts, firsts[span], ends)) for span in recipe.sums]
        return np.hstack(columns, dtype=np.float32)
