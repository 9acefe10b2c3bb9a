"""Where a GPU worker keeps its shard. One that is too large stays on the host, and only its batches are uploaded."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch

from dist_dignn.config import Plan
from dist_dignn.distributed import Group, LocalGraph
from dist_dignn.kernels import Csr, select_kernels
from dist_dignn.kernels.transfer import ON_HOST, upload
from dist_dignn.models.config import WITH_EMBEDDINGS
from dist_dignn.partition.shards import PartitionInfo

T = TypeVar("T")
HOST = torch.device("cpu")
NUMBERS_AN_ENTRY = 6
"""The pattern, the weights, and what an evaluation of ``dignn`` adds."""
EVALUATED_MATRICES = 4
EMBEDDING_MATRICES = 4
"""Of nodes × width: the node embeddings, two for Adam, and the best epoch's."""
USABLE = 0.7
"""Of a GPU's memory. The rest is left to the batches."""


def resident_bytes(info: PartitionInfo, config: Plan) -> int:
    """About what the largest shard takes on a device, with its embeddings and an evaluation."""
    graph = info.graph
    matrices = EVALUATED_MATRICES + EMBEDDING_MATRICES * (config.encoder in WITH_EMBEDDINGS)
    matrices += 2 * (config.layers or 1) * (config.sampler == "parts")
    features = 0 if graph.sparse_features else graph.features
    numbers = info.most_rows * (features + matrices * config.hidden) + NUMBERS_AN_ENTRY * max(info.counts()[1])
    return numbers * getattr(torch, config.dtype).itemsize


def device_bytes(device: torch.device) -> float:
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else torch.inf


def shard_device(info: PartitionInfo, config: Plan, group: Group, device: torch.device) -> torch.device:
    """``device``, or the host. Every worker must call it, and all choose alike."""
    if config.shard_on != "auto" or device == HOST:
        return HOST if config.shard_on == "host" else device
    fits = resident_bytes(info, config) <= USABLE * (config.gpus or 1) * device_bytes(device)
    return device if all(group.gather(fits)) else HOST


def uploaded(record: T, device: torch.device, backend: str) -> T:
    """A copy on ``device`` of a record that was made on the host, apart from the fields that are marked ``ON_HOST``."""
    kernels = select_kernels(backend, device)
    copies: dict[int, Any] = {}

    def copy_of(value: Any) -> Any:
        if id(value) not in copies:
            copies[id(value)] = copied(value)
        return copies[id(value)]

    def copied(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return upload(value, device)
        if isinstance(value, Csr):
            return value.to(device)
        if not is_dataclass(value) or isinstance(value, type):
            return value
        changes = {}
        if isinstance(value, LocalGraph):  # The host would wait for the device to work these patterns out.
            _ = value.symmetric and value.csr.half, value.halo.codec and value.csr.remote
            changes["kernels"] = kernels
        moved = (field.name for field in fields(value) if field.metadata != ON_HOST)
        return replace(value, **{name: copy_of(getattr(value, name)) for name in moved} | changes)

    return copy_of(record)
