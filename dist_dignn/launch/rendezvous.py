"""How the workers of a private Ray find each other."""

import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


@dataclass
class FileRendezvous(TorchConfig):
    """Meet in a folder. PyTorch's usual meeting point is a server that listens on every interface, with no login."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # A new file for each start, since a killed group leaves its own behind.
        worker_group.execute(_join, backend_config, f"file://{backend_config.folder}/{uuid.uuid4().hex}")


def _join(config: FileRendezvous, meeting: str) -> None:
    context = ray.train.get_context()
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, meeting, timeout, context.get_world_size(), context.get_world_rank())
