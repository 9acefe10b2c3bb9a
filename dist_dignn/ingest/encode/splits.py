"""A split column, which assigns rows to the training, validation and test sets."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.ingest.encode.categories import as_words

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("none", "unused", "unlabelled", "unlabeled", "predict", "-"), UNUSED),
}


def _word_indices(column: Column) -> pa.Array:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(as_words(column, literally=False).values)).fill_null("none")
    return pc.index_in(words, pa.array(list(SPLIT_WORDS), TEXT))


def holds_splits(column: Column) -> bool:
    if not any(str(word).strip().lower().startswith("train") for word in column.values.unique()[:20].to_pylist()):
        return False
    indices = _word_indices(column)
    return indices.null_count == 0 and TRAIN in np.array(list(SPLIT_WORDS.values()))[indices.to_numpy()]


def read_splits(column: Column) -> np.ndarray:
    if not column.is_text and not pa.types.is_null(column.values.type):
        raise InputError(f"The column {column.name!r} holds {column.values.type}. A split is train, val or test.")
    indices = _word_indices(column)
    if indices.null_count:
        raise column.refusal(as_mask(indices.is_null()), "is no split", "Write train, val or test, or leave it empty.")
    return np.array(list(SPLIT_WORDS.values()), np.int8)[indices.to_numpy()]
