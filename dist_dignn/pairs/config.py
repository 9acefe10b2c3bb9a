"""The settings of the tasks on pairs of nodes."""

from pydantic import Field

from dist_dignn.settings import Settings


class PairConfig(Settings):
    """What a pair's head reads."""

    embeddings: bool = True
    signatures: int = Field(1024, ge=8, le=2**14)


class NegativeConfig(Settings):
    """Negative sampling, for links."""

    negatives: int = Field(4, ge=1, le=1000)
    hard_negatives: float = Field(0.5, ge=0, lt=1)
    matched_negatives: bool = False
