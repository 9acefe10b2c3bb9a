"""How the workers find each other."""

import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train.torch
import torch
import torch.distributed as dist
from ray.train.torch import TorchConfig

from dist_dignn.errors import InputError
from dist_dignn.runtime.gpus import check_assigned_gpu
from dist_dignn.runtime.nodes import use_interface_of


@dataclass
class Rendezvous(TorchConfig):
    folder: str | None = None
    """Where the workers of a private Ray meet. PyTorch's usual meeting point listens on every interface."""
    mailbox: Any = None

    @property
    def train_func_context(self) -> type:
        """Ray's own would raise at a GPU that cannot be used, and the group would be restarted in vain."""
        return nullcontext

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: Rendezvous) -> None:
        if not all(worker_group.execute(_has_its_device, backend_config.mailbox)):
            return  # The workers find the failure in the mailbox, and end.
        worker_group.execute(_use_rays_interface)
        if backend_config.folder is None:
            super().on_start(worker_group, backend_config)
        else:
            # A new file for each start, since a killed group leaves its own behind.
            worker_group.execute(_join, backend_config, f"file://{backend_config.folder}/{uuid.uuid4().hex}")


def own_device() -> torch.device:
    """Makes this worker's GPU the calling thread's current one. It sees those of its node's other workers too."""
    if not ray.get_gpu_ids():
        return torch.device("cpu")
    device = ray.train.torch.get_device()
    check_assigned_gpu(device)
    torch.cuda.set_device(device)
    return device


def _has_its_device(mailbox: Any) -> bool:
    try:
        own_device()
    except InputError as error:
        ray.get(mailbox.fail.remote(error))
        return False
    return True


def _use_rays_interface() -> None:
    use_interface_of(ray.util.get_node_ip_address())


def _join(config: Rendezvous, meeting: str) -> None:
    context = ray.train.get_context()
    timeout = timedelta(seconds=config.timeout_s)
    dist.init_process_group(config.backend, meeting, timeout, context.get_world_size(), context.get_world_rank())
