"""An epoch's batches of seed nodes, the same however the nodes are shared among workers."""

import numpy as np
import torch

from dist_dignn.distributed import Group
from dist_dignn.kernels import counter_rng


def seed_batches(ids: np.ndarray, total: int, size: int, stream: int, group: Group) -> list[np.ndarray]:
    """Shuffle the ``total`` nodes of all workers, and cut them into batches of ``size``.

    Returns, for each batch, the positions in ``ids`` of this worker's part of it. No worker learns of another's nodes:
    each sorts its own by a hash, and the cuts are found together by bisection on the global counts.
    """
    keys = counter_rng.row_keys(stream, ids) << 31 | ids
    order = np.argsort(keys)
    keys = keys[order]
    wanted = np.arange(size, total, size)
    cuts = np.zeros(len(wanted), np.int64)
    found = np.zeros_like(cuts)
    for bit in reversed(range(63)):
        if (found == wanted).all():
            break
        trial = cuts | 1 << bit
        below = group.sum(torch.from_numpy(np.searchsorted(keys, trial))).numpy()
        cuts = np.where(below <= wanted, trial, cuts)
        found = np.where(below <= wanted, below, found)
    return np.split(order, np.searchsorted(keys, cuts))
