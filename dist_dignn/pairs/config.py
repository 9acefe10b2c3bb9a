"""The settings of the tasks on pairs of nodes."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from dist_dignn.settings import Settings
from dist_dignn.spellings import as_relation

LIST_LENGTHS = 10, 20
LIST_METRICS = tuple(f"{name}_at_{k}" for k in LIST_LENGTHS for name in ("recall", "ndcg"))


class PairConfig(Settings):
    """Which pairs are the examples, and what a pair's head reads."""

    relation: Annotated[str | None, BeforeValidator(as_relation)] = None
    embeddings: bool = True
    signatures: int = Field(1024, ge=8, le=2**14)


class LinkConfig(Settings):
    """What a model of links also reads, and its negative sampling."""

    similarities: bool = False
    recency: bool = False
    negatives: int = Field(4, ge=1, le=1000)
    hard_negatives: float = Field(0.5, ge=0, lt=1)
    matched_negatives: bool = False
