import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Allocations(TorchDispatchMode):
    """Watches the tensors that PyTorch makes: the largest one's elements, and the most bytes alive at once."""

    largest = peak = _alive = 0

    def __init__(self):
        super().__init__()
        self._known = weakref.WeakSet()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self._known.update(
            arg.untyped_storage() for arg in (*args, *(kwargs or {}).values()) if isinstance(arg, torch.Tensor)
        )
        if isinstance(result, torch.Tensor):
            self.largest = max(self.largest, result.numel())
            if (storage := result.untyped_storage()) not in self._known:
                self._known.add(storage)
                self._count(storage.nbytes())
                weakref.finalize(storage, self._count, -storage.nbytes())
        return result

    def _count(self, size):
        self._alive += size
        self.peak = max(self.peak, self._alive)
