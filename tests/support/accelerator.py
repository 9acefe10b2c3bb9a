"""A stand-in for a GPU: a PyTorch device of its own, whose tensors wrap the CPU's.

It refuses an operation that mixes its tensors with the CPU's. It notes each one that would queue work on a GPU, make
the host wait for it, or add in a varying order there. A process cannot unregister a device, so call ``install`` in one
that serves nothing else.
"""

import functools
import inspect
import traceback
from pathlib import Path

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
NAME = "standin"
FACTORIES = "empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m"
READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
"""A result, or its shape, depends on what the tensors hold."""

INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default}
ATOMIC_SUMS = {
    getattr(aten, name + in_place)
    for name in ("index_add", "index_reduce", "scatter_add", "scatter_reduce")
    for in_place in ("", "_")
}
ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}

queued = []
"""The name of each operation that would queue work: all but views, allocations, and those on empty tensors."""
races = []
"""The name of each operation whose result would vary from run to run."""
waits = []
"""For each time that the host has waited: the functions that it was in, as ``file:name``."""


@functools.cache
def _name(code):
    return f"{Path(code.co_filename).stem}:{code.co_name}"


@functools.cache
def _tags(operation):
    return frozenset(operation.tags)


def _wait():
    frames = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())][::-1]
    waits.append([_name(code) for code in frames if code.co_filename != __file__])


def _reads(operation, args, kwargs):
    if operation in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if operation is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    return operation is aten._linalg_check_errors.default or bool(READS & _tags(operation))


def _races(operation, args):
    """Whether CUDA would add two floats to one element with atomics."""
    packet = operation.overloadpacket
    if packet is aten.bincount:
        return len(args) > 1 and args[1] is not None
    if packet in (aten.scatter_reduce, aten.scatter_reduce_) and args[4] in ("amax", "amin"):
        return False
    if packet not in ATOMIC_SUMS or not args[0].is_floating_point():
        return False
    index = args[2] if args[2].dim() == 1 else args[2].movedim(args[1], 0)
    return bool((index.sort(0).values.diff(dim=0) == 0).any())


def _queue(operation, result):
    is_view = operation.is_view or operation is aten._unsafe_view.default or torch.Tag.inplace_view in _tags(operation)
    is_empty = isinstance(result, torch.Tensor) and not result.numel()
    if not (is_view or is_empty or operation.overloadpacket in ALLOCATIONS):
        queued.append(operation.overloadpacket.__name__)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = cls._make_wrapper_subclass(cls, held.shape, device=f"{NAME}:0", **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"DeviceTensor({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args, kwargs=None):
        kwargs, on_host, wrappers = kwargs or {}, [], {}

        def unwrap(tensor):
            if not isinstance(tensor, cls):
                on_host.append(tensor)
                return tensor
            wrappers[id(tensor.held)] = tensor
            return tensor.held

        plain_args, plain_kwargs = (
            _map(unwrap, args),
            {name: _map(unwrap, value) for name, value in kwargs.items()},
        )
        leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
        if operation is aten.copy_.default:
            leaves = not isinstance(args[0], cls)
            if leaves or (on_host and args[2:] != (True,)):  # An upload that is not blocking is only queued.
                _wait()
        elif any(tensor.dim() for tensor in on_host):  # As with CUDA, a scalar may stay on the host.
            raise RuntimeError(f"{operation} mixes the devices {NAME} and cpu")
        elif _reads(operation, args, kwargs) or (leaves and operation is aten._to_copy.default):
            _wait()
        if _races(operation, plain_args):
            races.append(operation.overloadpacket.__name__)
        result = operation(*plain_args, **_on_the_cpu(plain_kwargs))
        _queue(operation, result)
        if torch.Tag.inplace_view in _tags(operation):
            return return_and_correct_aliasing(operation, args, kwargs, cls(result))
        return (
            result if leaves else _map(lambda held: wrappers[id(held)] if id(held) in wrappers else cls(held), result)
        )


def _map(function, value):
    if isinstance(value, list | tuple):
        return type(value)(_map(function, item) for item in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def _on_the_cpu(kwargs):
    return kwargs | {"device": torch.device("cpu")} if "device" in kwargs else kwargs


def _make(operation, *args, **kwargs):
    result = operation(*args, **_on_the_cpu(kwargs))
    _queue(operation, result)
    return DeviceTensor(result)


def _upload(source, target, non_blocking=False):
    """``torch.tensor(numbers, device=...)`` comes this way."""
    _wait()
    queued.append("copy_")
    target.held.copy_(source)
    return target


@functools.cache
def install():
    """Returns the device."""
    _setup_privateuseone_for_python_backend(NAME)
    for name in FACTORIES:
        packet, _, overload = name.partition(".")
        operation = getattr(getattr(aten, packet), overload or "default")
        torch.library.impl(f"aten::{name}", "PrivateUse1", functools.partial(_make, operation))
    torch.library.impl("aten::_copy_from", "PrivateUse1", _upload)
    return torch.device(NAME, 0)
