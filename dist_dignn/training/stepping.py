"""The network that takes the training steps."""

from typing import TypeVar

import torch

from dist_dignn.config import Plan
from dist_dignn.loaders.residence import uploaded
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.stack import Stack
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.tasks.task import Task

T = TypeVar("T")


class Stepping:
    """The ``evaluated`` network itself; or, if that stays on the host with the shard, a copy on the device.

    The copy shares the host's node embeddings. Its other weights travel by ``pull`` and ``push``.
    """

    def __init__(self, evaluated: Stack, task: Task, config: Plan, data: WorkerData) -> None:
        self._evaluated = evaluated
        self._backend = config.backend
        self.device = data.step_device
        self.network = evaluated
        if self.device.type != data.device.type:
            self.network = task.build(config, torch.empty(0, dtype=torch.int64, device=self.device)).network
            for name, embedding in sharded_embeddings(self.network).items():
                embedding.table = evaluated.get_parameter(name)
            self.push()

    def placed(self, record: T) -> T:
        """A batch or an objective, where the network is."""
        return record if self.network is self._evaluated else uploaded(record, self.device, self._backend)

    def pull(self) -> None:
        """Bring the evaluated network up to date."""
        _copy_state(self.network, self._evaluated)

    def push(self) -> None:
        """Take over what has changed in the evaluated network."""
        _copy_state(self._evaluated, self.network)


def _copy_state(source: Stack, target: Stack) -> None:
    if source is not target:
        shared = sharded_embeddings(source)
        target.load_state_dict({name: own for name, own in source.state_dict().items() if name not in shared}, False)
