"""The settings of the training loop and its optimizer."""

from typing import Literal

from pydantic import Field

from dist_dignn.settings import Settings


class OptimizerConfig(Settings):
    optimizer: Literal["adam", "adamw"] = "adam"
    lr: float = Field(0.01, gt=0, le=1e30)
    weight_decay: float = Field(1e-5, ge=0, le=1e30)
    implicit_lr: float | None = Field(None, gt=0, le=1e30)
    implicit_weight_decay: float | None = Field(None, ge=0, le=1e30)
    schedule: Literal["constant", "cosine"] = "constant"
    clip_norm: float | None = Field(None, gt=0, le=1e30)


class LoopConfig(Settings):
    epochs: int = Field(300, ge=1)
    patience: int = Field(100, ge=0)
    splits: int = Field(1, ge=1)
    eval_every: int = Field(1, ge=1)
    init: str | None = None
