"""The settings of the tasks on pairs of nodes."""

from pydantic import Field

from dist_dignn.settings import Settings

LIST_LENGTHS = 10, 20
LIST_METRICS = tuple(f"{name}_at_{k}" for k in LIST_LENGTHS for name in ("recall", "ndcg"))


class PairConfig(Settings):
    """What a pair's head reads."""

    embeddings: bool = True
    signatures: int = Field(1024, ge=8, le=2**14)


class LinkConfig(Settings):
    """What a model of links also reads, and its negative sampling."""

    similarities: bool = False
    recency: bool = False
    negatives: int = Field(4, ge=1, le=1000)
    hard_negatives: float = Field(0.5, ge=0, lt=1)
    matched_negatives: bool = False
