"""The settings of the stages whose scores are blended with the network's."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from dist_dignn.settings import Settings
from dist_dignn.spellings import as_stages

WITHOUT_LATE_STAGES = {"metapaths": False, "sparse_linear": False, "boosting": False}
"""For a run that keeps no model, and so would fit them for nothing."""


class StageConfig(Settings):
    linear_path: float = Field(0, ge=0, lt=1)
    linear_features: float = Field(1, ge=0, le=1e6)
    label_propagation: bool = False
    metapaths: bool = False
    sparse_linear: bool = False
    boosting: bool = False
    stages: Annotated[tuple[str, ...], BeforeValidator(as_stages)] = ()
