"""Numbers as people write them: with a decimal comma, thousands separators, a currency or a unit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.graph.encoding import Spelling
from dist_dignn.ingest.column import TEXT, Column, as_mask

NO_VALUE = ["na", "n/a", "#n/a", "nan", "-nan", "null", "<na>", "nat", "\\n", "?"]
NO_NUMBER = [*NO_VALUE, "none", "nil", "-", "--", "."]
"""These mean a missing value among numbers. Among words, the additional ones may be real categories."""
TRUE = ["true", "t", "yes", "y"]
FALSE = ["false", "f", "no", "n"]
MIN_SHARE = 0.6
"""A column with this share of numbers, or of dates, is one of them, and its other values are mistakes."""
_GROUPS = " '’\xa0\u202f"
_UNIT = r"^(?P<sign>-?)(?P<before>[$€£¥]?) ?(?P<number>.*?)(?P<after>\s?[%$€£¥]|\s[\pL°][\pL/]{0,7}|)$"


def _pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUPS}]\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def drop_tokens(column: Column, tokens: list[str]) -> Column:
    return column.without(pc.is_in(pc.utf8_lower(column.values), pa.array(tokens, TEXT)))


def is_numeric(kind: pa.DataType) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
    return any(check(kind) for check in checks)


def to_floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def read_flags(column: Column) -> np.ndarray | None:
    """Return 1, 0 and NaN, if the column has only boolean words such as true and no."""
    lower = pc.utf8_lower(drop_tokens(column, NO_VALUE).values)
    words = set(pc.unique(lower.drop_null())[:9].to_pylist())
    if not words or not words <= {*TRUE, *FALSE} or words in ({"f"}, {"n"}, {"t"}, {"y"}, {"f", "n"}, {"t", "y"}):
        return None
    return np.where(as_mask(lower.is_valid()), as_mask(pc.is_in(lower, pa.array(TRUE, TEXT))), np.nan)


@dataclass(frozen=True, eq=False)
class NumberStrings:
    """A text column's distinct values, and which of them are numbers under each decimal mark."""

    column: Column
    distinct: pa.Array
    codes: np.ndarray
    """Each row's index in ``distinct``, or −1."""
    fits: dict[str, np.ndarray]

    @classmethod
    def of(cls, column: Column) -> "NumberStrings":
        encoded = drop_tokens(column.with_values(pc.utf8_trim_whitespace(column.values)), [*NO_NUMBER, ""]).values
        encoded = encoded.dictionary_encode()
        distinct = encoded.dictionary
        fits = {".": as_mask(pc.match_substring_regex(distinct, _pattern(".")))}
        if not fits["."].all():
            distinct = _without_units(distinct)
            fits["."] = as_mask(pc.match_substring_regex(distinct, _pattern(".")))
        fits[","] = as_mask(pc.match_substring_regex(distinct, _pattern(",")))
        return cls(column, distinct, encoded.indices.fill_null(-1).to_numpy(), fits)

    def _by_row(self, marked: np.ndarray) -> np.ndarray:
        return np.append(marked, False)[self.codes]

    def _matches(self, pattern: str) -> np.ndarray:
        return as_mask(pc.match_substring_regex(self.distinct, pattern))

    @property
    def share(self) -> float:
        """The fraction of the values that are numbers."""
        present = int((self.codes >= 0).sum())
        return int(self._by_row(self.fits["."] | self.fits[","]).sum()) / present if present else 1.0

    @property
    def are_codes(self) -> bool:
        """Whether they are digits with leading zeros, as postal codes are."""
        return bool(self._matches(r"^0\d+$").any() and self._matches(r"^\d+$").all())

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if more values fit one than the other."""
        point, comma = (int(self._by_row(self.fits[mark]).sum()) for mark in ".,")
        return None if point == comma else "." if point > comma else ","

    def read(self, spelling: Spelling, elsewhere: Callable[[], str | None], remedy: str) -> np.ndarray:
        """Parse the numbers. ``elsewhere`` gives the decimal mark of the rest of the file, if that has one."""
        decimal = spelling.decimal or self.decimal or self._resolve_ambiguity(spelling, elsewhere)
        if not self.fits[decimal].all():
            other = self.fits["," if decimal == "." else "."][~self.fits[decimal]][0]
            problem = f"is not a number with the decimal mark {decimal!r}" if other else "is not a number"
            raise self.column.refusal(self._by_row(~self.fits[decimal]), problem, remedy)
        digits = self.distinct
        if self._matches(f"[,{_GROUPS}]" if decimal == "." else f"[,.{_GROUPS}]").any():
            digits = pc.replace_substring_regex(digits, f"[{',' if decimal == '.' else '.'}{_GROUPS}]", "")
            digits = pc.replace_substring(digits, ",", ".")
        return np.append(to_floats(pc.utf8_ltrim(digits, "+")), np.nan)[self.codes]

    def _resolve_ambiguity(self, spelling: Spelling, elsewhere: Callable[[], str | None]) -> str:
        """Values like 1.234 and 1,234 are numbers under both marks, a thousand times apart."""
        doubtful = self._matches("[.,]") & self.fits["."] & self.fits[","]
        if not doubtful.any():
            return "."
        # A program that writes 1.370 for a fraction writes 950.000 too, and not 950.
        grouped = self._matches(r"^-?[1-9]\d*$").any() and self._matches(r"\.\d\d0$").any()
        if (found := elsewhere()) is not None and not (grouped and found == "."):
            return found
        if not (grouped or self._matches(",").any() or spelling.separator == ";"):
            return "."
        raise self.column.refusal(
            self._by_row(doubtful),
            "may have a decimal mark or a thousands separator",
            "Name the decimal mark: pass --decimal . or --decimal ,",
        )


def _without_units(values: pa.Array) -> pa.Array:
    """With a plain minus in front, and without a currency or unit that all the numbers share."""
    if not pc.any(pc.match_substring_regex(values, r"\pN")).as_py():
        return values
    values = pc.replace_substring_regex(pc.utf8_normalize(values, "NFKC"), "^[−–]", "-")
    values = pc.replace_substring_regex(values, r"^\((.*\d.*)\)$|^(.*\d)-$", r"-\1\2")
    parts = pc.extract_regex(values, _UNIT)
    sign, before, number, after = parts.flatten()
    units = pc.binary_join_element_wise(before, pc.utf8_trim_whitespace(after), pa.scalar("", TEXT))
    counted = pc.value_counts(units.filter(pc.match_substring_regex(number, r"\d$"))).to_pylist()
    if not counted:
        return values
    usual = max(counted, key=lambda unit: unit["counts"])["values"]
    bare = pc.binary_join_element_wise(sign, number, pa.scalar("", TEXT))
    # A bare 0.5 among percentages is not half a percent, so it must not pass as a number.
    others = pc.binary_join_element_wise(values, pa.scalar("?" if usual == "%" else "", TEXT), pa.scalar("", TEXT))
    return pc.if_else(pc.equal(units, usual).fill_null(False), bare, others)
