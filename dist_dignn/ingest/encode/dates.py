"""Dates and times, as seconds since 1970 in UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError, first_line
from dist_dignn.ingest.column import Column, as_mask
from dist_dignn.ingest.encode.numbers import MIN_SHARE, NO_NUMBER, drop_tokens

LOOKS_LIKE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d-(0[1-9]|1[0-2])|\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d\d|\d{4})|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d.*)?$"
)
DAYS = [
    *(f"%{a}{mark}%{b}{mark}%{year}" for mark in "/-" for a, b in ("dm", "md") for year in "Yy"),
    *("%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
]
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
REMEDY = (
    "Correct it, or give the form, as in --date-format %d/%m/%Y; or pass --categorical or --exclude for the column."
)


def is_temporal(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def seconds_of(values: pa.Array) -> np.ndarray:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    counts = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32()).cast(pa.float64(), safe=False)
    return counts.to_numpy(zero_copy_only=False) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]


def looks_like_dates(column: Column, form: str | None) -> bool:
    present = drop_tokens(column, NO_NUMBER).values.drop_null()[:1000]
    if form and len(present) and np.isfinite(_parse(present.to_pylist(), form)).mean() >= MIN_SHARE:
        return True
    return len(present) > 0 and as_mask(pc.match_substring_regex(present, LOOKS_LIKE)).mean() >= MIN_SHARE


def read_dates(column: Column, form: str | None) -> np.ndarray:
    """Parse dates. One format must fit the whole column. If two fit and disagree, the column is refused."""
    encoded = drop_tokens(column, NO_NUMBER).values.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    codes = encoded.indices.fill_null(-1).to_numpy()
    readings = []
    for forms in ([[form]] if form else []) + [["ISO8601"]] + [[day + time for time in TIMES] for day in DAYS]:
        if usable := [each for each in forms if np.isfinite(_parse(distinct[:200], each)).any()]:
            readings.append(np.fmax.reduce([_parse(distinct, each) for each in usable]))
            if forms[0] in (form, "ISO8601") and np.isfinite(readings[-1]).all():
                readings = readings[-1:]
                break
    best = max(readings, key=lambda seconds: np.isfinite(seconds).sum(), default=np.full(len(distinct), np.nan))
    if np.isnan(best).any():
        raise column.refusal(np.append(np.isnan(best), False)[codes], "is not a date like the others", REMEDY)
    for other in readings:
        if np.isfinite(other).all() and (other != best).any():
            raise column.refusal(
                np.append(other != best, False)[codes],
                "may have the day or the month first",
                "Say which, as in --date-format %d/%m/%Y or --date-format %m/%d/%Y.",
            )
    return np.append(best, np.nan)[codes]


def _parse(values: list[str], form: str) -> np.ndarray:
    import pandas

    try:
        moments = pandas.to_datetime(
            [value.removesuffix(" UTC") for value in values], format=form, utc=True, errors="coerce"
        )
    except ValueError as error:
        raise InputError(
            f"--date-format {form} cannot be used: {first_line(error)}. Write it as for strptime."
        ) from error
    return seconds_of(pa.array(moments))
