"""The settings that say where a run takes place. None of them decides what is learned."""

from typing import Literal

from pydantic import Field

from dist_dignn.settings import Settings


class RuntimeConfig(Settings):
    workers: int = Field(1, ge=1)
    threads: int | None = Field(None, ge=1, le=1024)
    gpus: float | None = Field(None, ge=0, le=1)
    address: str | None = None
    partitioner: Literal["auto", "metis", "streaming"] = "auto"
    exchange: Literal["plain", "overlap", "16bit", "8bit"] = "plain"
    layout: Literal["auto", "rows", "channels"] = "auto"
    shard_on: Literal["auto", "host", "device"] = "auto"
    eval_memory: float = Field(1024, gt=0, le=2**30)
    checkpoint_seconds: float = Field(60, ge=0)
    max_failures: int = Field(3, ge=0)
    timeout: int = Field(1800, ge=1, le=10**7)
    data_root: str | None = None
