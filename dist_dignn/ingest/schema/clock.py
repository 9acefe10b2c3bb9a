"""The time columns of several tables, which must all have one unit."""

from dataclasses import dataclass, field

import numpy as np

from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.times import read_times

MAX_RATIO = 20
"""Hours are 24 times days, and Unix seconds about 85 times dates like 20250131."""
REMEDY = "Give all times as dates, or all as numbers of one unit, such as Unix seconds."


@dataclass
class Clock:
    """It reads time columns, and compares each with those before it."""

    dated: bool = False
    _sizes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The median and the largest size of each column that was read."""

    def read(self, table: str, column: Column, reader: ValueReader) -> np.ndarray:
        times = read_times(column, reader, True, "Every row of a table with a time needs one. Fill it in.")
        dated = reader.kind(column) == "date"
        median, largest = np.quantile(abs(times), [0.5, 1])
        every = np.ones(len(times), bool)
        for other, (other_median, other_largest) in self._sizes.items():
            if dated != self.dated:
                kinds = ("a number", "dates") if self.dated else ("a date", "numbers")
                raise column.refusal(every, f"is {kinds[0]}, but the times in {other} are {kinds[1]}", REMEDY)
            apart = median > MAX_RATIO * other_largest > 0 or other_median > MAX_RATIO * largest > 0
            if apart and not dated:
                problem = f"is in another unit than the times in {other}, which are about {other_median:.15g}"
                raise column.refusal(every, problem, REMEDY)
        self.dated = dated
        self._sizes[f"{table}.{column.name}"] = median, largest
        return times
