"""Adam across workers: replicated weights move together, and a per-node table moves with its owner."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from dist_dignn.nn.one_hop import NodeTable
from dist_dignn.parallel import Group

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def is_per_node(name: str) -> bool:
    """Whether the tensor of this dotted name has a row for each of a worker's nodes, and differs between workers."""
    parts = name.split(".")
    return "table" in parts and "module" not in parts  # A user's own module may call anything a table.


class ShardedAdam:
    """``torch.optim.Adam``, except that a table is *lazy*: a step moves only the rows that have a gradient.

    Each row counts its own steps, so a row that is rarely sampled gets the same bias correction as any other.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: float,
        weight_decay: float,
        group: Group,
        implicit: tuple[float, float] | None = None,
    ) -> None:
        """``implicit`` has another rate and decay for the parameters of a module of that name."""
        self._usual, self._implicit, self._group = (lr, weight_decay), implicit or (lr, weight_decay), group
        self._parameters = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
        self._tables = {f"{name}.table": part for name, part in model.named_modules() if isinstance(part, NodeTable)}
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            self.state[f"{name}.square"] = torch.zeros_like(parameter)
            shape = (len(parameter), 1) if is_per_node(name) else ()
            self.state[f"{name}.steps"] = parameter.new_zeros(shape, dtype=torch.int32)

    @torch.no_grad()
    def step(self, loss: Tensor) -> Tensor:
        """Sum this worker's share of the loss and of the gradients with the others', update, and return the loss.

        If any gradient anywhere is not finite, every worker returns NaN.
        """
        sampled = {name: module.sampled for name, module in self._tables.items() if module.sampled}
        gradients = {
            name: _take_gradient(sampled[name][1] if name in sampled else parameter)
            for name, parameter in self._parameters.items()
        }
        shared = [name for name in gradients if not is_per_node(name)]
        # Zero times a sum is zero, unless the sum is not finite.
        alarm = sum((0 * gradients[name].sum() for name in gradients if is_per_node(name)), start=loss)
        flat = self._group.sum(torch.cat([alarm.reshape(1), *(gradients[name].reshape(-1) for name in shared)]))
        for name, summed in zip(shared, flat[1:].split([gradients[name].numel() for name in shared]), strict=True):
            gradients[name] = summed.view(gradients[name].shape)

        dense: defaultdict[tuple[float, float], list[list[Tensor]]] = defaultdict(list)
        for name, gradient in gradients.items():
            tensors = [self._parameters[name], *(self.state[f"{name}.{key}"] for key in ("mean", "square", "steps"))]
            rates = self._implicit if "implicit" in name.split(".") else self._usual
            if name in sampled:
                rows, self._tables[name].sampled = sampled[name][0], None
                taken = [tensor.index_select(0, rows) for tensor in tensors]
                _update(*rates, gradient, *taken)
                for tensor, updated in zip(tensors, taken, strict=True):
                    tensor.index_copy_(0, rows, updated)
            elif not (tensors[0].is_contiguous() and gradient.numel()):
                _update(*rates, gradient, *tensors)
            else:
                dense[rates].append([gradient.contiguous(), *tensors])
        for rates, members in dense.items():
            _update_fused(*rates, *map(list, zip(*members, strict=True)))
        return flat[0] + (0 * flat).sum()


def _update(
    lr: float, weight_decay: float, gradient: Tensor, parameter: Tensor, mean: Tensor, square: Tensor, steps: Tensor
) -> None:
    if weight_decay:
        gradient = gradient.add(parameter, alpha=weight_decay)
    steps += 1
    mean.lerp_(gradient, 1 - BETA1)
    square.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
    first, second = ((1 - beta ** steps.double()).to(parameter.dtype) for beta in (BETA1, BETA2))
    parameter.addcdiv_(mean, (square / second).sqrt_().add_(EPSILON).mul_(first), value=-lr)


def _update_fused(lr: float, weight_decay: float, *lists: list[Tensor]) -> None:
    """``_update`` of many tensors in one pass, by the operator behind ``torch.optim.Adam(fused=True)``.

    It takes one count of steps for a tensor. A table with a dense gradient has the same count in every row.
    """
    gradients, parameters, means, squares, steps = lists
    counts = [count.add_(1).view(-1)[0].float() for count in steps]
    settings = {"lr": lr, "beta1": BETA1, "beta2": BETA2, "weight_decay": weight_decay, "eps": EPSILON}
    torch.ops.aten._fused_adam_(
        parameters, gradients, means, squares, [], counts, **settings, amsgrad=False, maximize=False
    )


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient
