"""Categorical columns: their distinct values, and each row's index among them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.encode.numbers import NO_VALUE, drop_tokens
from dist_dignn.spill import spilled


def as_words(column: Column, *, literally: bool) -> Column:
    """Return the column as text. Unless ``literally`` is set, NA and the like become missing values."""
    if not column.is_text:
        values = column.values
        values = column.without(pc.is_nan(values)).values if pa.types.is_floating(values.type) else values
        return column.with_values(values.cast(TEXT))
    column = column.without(pc.equal(column.values, ""))
    if literally:
        return column
    return column if are_codes(column.values) else drop_tokens(column, NO_VALUE)


def are_codes(values: pa.Array) -> bool:
    """Tell whether the values are codes of two capitals, among which NA may be Namibia or North America."""
    words = list(filter(None, pc.unique(values)[:700].to_pylist()))
    return len(words) > 2 and all(re.fullmatch("[A-Z]{2}", word) for word in words)


def word_key(word: str, match_case: bool) -> str:
    """Return a key that the spellings of one value share: 3 and 3.0, and unless ``match_case``, Red and red."""
    word = re.sub(r"^(-?(0|[1-9]\d*))[.,]0$", r"\1", word)
    return word if match_case else re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", word).casefold())


@dataclass(frozen=True, eq=False)
class Categories:
    names: list[str]
    """The categories in order, each in its most frequent spelling."""
    codes: np.ndarray
    """Each row's index in ``names``, as int32. A missing value has −1."""
    merged: list[tuple[str, str]]
    """Spellings that were taken for another."""

    @classmethod
    def of(cls, values: pa.Array, match_case: bool) -> "Categories":
        encoded = values.dictionary_encode()
        spellings = encoded.dictionary.to_pylist()
        codes = encoded.indices.fill_null(-1).to_numpy()
        counts = np.bincount(codes + 1, minlength=len(spellings) + 1)[1:]
        keys = [word_key(word, match_case) for word in spellings]
        chosen = dict[str, str]()
        for index in np.argsort(-counts, kind="stable"):
            chosen.setdefault(keys[index], keys[index] if _is_integer(keys[index]) else spellings[index])
        order = sorted(chosen, key=int) if all(map(_is_integer, chosen)) else sorted(chosen)
        number = {key: index for index, key in enumerate(order)}
        merged = [(w, chosen[k]) for w, k in zip(spellings, keys, strict=True) if w != chosen[k] and not _is_integer(k)]
        codes = spilled(np.array([*map(number.get, keys), -1], np.int32)[codes])
        return cls([chosen[key] for key in order], codes, merged)

    def among(self, known: list[str], match_case: bool) -> np.ndarray:
        """For each name, its index in ``known``, or −1."""
        number = _numbered(tuple(known), match_case)
        return np.array([number.get(word_key(word, match_case), -1) for word in self.names], np.int32)

    @property
    def are_integers(self) -> bool:
        return all(map(_is_integer, self.names))


@lru_cache(maxsize=64)
def _numbered(known: tuple[str, ...], match_case: bool) -> dict[str, int]:
    """It is kept, since every request is read with the same words."""
    number = {word_key(word, match_case): index for index, word in enumerate(known)}
    # A spreadsheet drops the zeros that a postal code starts with.
    return {key.lstrip("0"): index for key, index in number.items() if key.isdecimal()} | number


def _is_integer(word: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word))
