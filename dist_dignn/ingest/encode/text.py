"""Free text as features: hashed words and character n-grams, or the embeddings of a sentence-embedding model."""

import itertools
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.block import Matrix
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.long_steps import with_progress

WIDTH = 2**14
TERMS_A_TEXT = 8
"""A column with few texts gets about so many features for each."""
NARROW = 64
"""The width of an edge's text, since edge features are dense."""
MAX_CHARACTERS = 2000
"""Only so many of a cell are read."""
MAX_SPELLED = 200
"""Character n-grams are taken from so many. Beyond them, words say as much."""
N_GRAMS = 3, 4
MIN_PHRASES = 0.2
PHRASE = r"\pL\S*\s+\S*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}"
"""Two words, or a script that is written without spaces."""
ROWS_AT_ONCE = 2**14


def holds_phrases(column: Column) -> bool:
    """Tell text from codes, addresses and other ids, which have no spaces."""
    present = column.values.drop_null()
    sample = present.take(np.linspace(0, len(present) - 1, min(len(present), 2000)).astype(np.int64))
    return column.is_text and as_mask(pc.match_substring_regex(sample, PHRASE)).mean() >= MIN_PHRASES


def encode_text(column: Column, width: int | None, model: str | None) -> Matrix:
    """A row of unit length for each cell, and zeros for an empty one. Each different text is encoded once."""
    encoded = pc.utf8_slice_codeunits(column.values.cast(TEXT).fill_null(""), 0, MAX_CHARACTERS).dictionary_encode()
    texts = encoded.dictionary
    starts = range(0, len(texts), ROWS_AT_ONCE)
    chunks = (texts[first : first + ROWS_AT_ONCE] for first in with_progress("Encoding text", starts, len(starts)))
    rows = encoded.indices.to_numpy()
    if model:
        return np.concatenate([_embedded(chunk, model) for chunk in chunks])[rows]
    width = width or min(WIDTH, 2 ** (TERMS_A_TEXT * len(texts)).bit_length())
    return scipy.sparse.vstack([_hashed(chunk, width) for chunk in chunks], "csr")[rows]


def _hashed(texts: pa.Array, width: int) -> scipy.sparse.csr_array:
    from sklearn.feature_extraction.text import HashingVectorizer

    words = HashingVectorizer(token_pattern=r"\w+", strip_accents="unicode").build_analyzer()
    n_grams = HashingVectorizer(analyzer="char_wb", ngram_range=N_GRAMS, strip_accents="unicode").build_analyzer()

    def terms(text: str) -> list[str]:
        # The mark keeps a word apart from the same letters within a longer one.
        return list(dict.fromkeys(itertools.chain((f"\0{word}" for word in words(text)), n_grams(text[:MAX_SPELLED]))))

    hasher = HashingVectorizer(analyzer=terms, n_features=width, dtype=np.float32)
    matrix = scipy.sparse.csr_array(hasher.transform(texts.to_pylist()))
    matrix.eliminate_zeros()
    return matrix


def _embedded(texts: pa.Array, model: str) -> np.ndarray:
    vectors = _sentence_model(model).encode(texts.to_pylist(), normalize_embeddings=True, show_progress_bar=False)
    return np.where(as_mask(pc.equal(texts, ""))[:, None], 0, vectors).astype(np.float32)


@cache
def _sentence_model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            f"The text model {name} needs sentence-transformers. In the clone, run: pip install '.[text]'"
        ) from error
    try:
        return SentenceTransformer(name, trust_remote_code=False, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text model {name} cannot be loaded ({first_line(error)}). Give the name of one on the Hugging Face "
            "Hub, such as sentence-transformers/all-MiniLM-L6-v2, or its folder."
        ) from error
