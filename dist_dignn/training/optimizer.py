"""Adam across workers: replicated weights move together, and node embeddings with their owner."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# The functional form, since the class loads PyTorch's compiler, which costs each worker seconds.
from torch.optim.adam import adam

from dist_dignn.distributed import Group
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.training.config import OptimizerConfig

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


class ShardedAdam:
    """PyTorch's Adam or AdamW, on the summed gradients of all workers.

    Args:
        groups: Parameters with a rate and a decay of their own.
        lazy: Whether a step moves only the node embeddings that its batch has read, as ``SparseAdam`` does. Each row
            counts its own steps, so one that is rarely sampled gets the same bias correction as any other.
    """

    def __init__(
        self,
        model: nn.Module,
        config: OptimizerConfig,
        group: Group,
        groups: Sequence[dict[str, Any]] = (),
        *,
        lazy: bool = False,
    ) -> None:
        self._config = config
        self._group = group
        self._parameters = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
        self._tables = sharded_embeddings(model)
        self._lazy = self._tables if lazy else {}
        special = {tensor: (own["lr"], own["weight_decay"]) for own in groups for tensor in own["params"]}
        self._by_rates: dict[tuple[float, float], list[str]] = {}
        self._state: dict[str, list[Tensor]] = {}
        for name, tensor in self._parameters.items():
            self._by_rates.setdefault(special.get(tensor, (config.lr, config.weight_decay)), []).append(name)
            steps = tensor.new_zeros((len(tensor), 1) if name in self._lazy else (), dtype=torch.float32)
            self._state[name] = [torch.zeros_like(tensor), torch.zeros_like(tensor), steps]

    @torch.no_grad()
    def step(self, loss: Tensor, progress: float = 0) -> Tensor:
        """Sum this worker's share of the loss and of the gradients with the others', update, and return the loss.

        If any gradient anywhere is not finite, every worker returns NaN. ``progress`` is the share of the steps done.
        """
        config = self._config
        loss, gradients = self._summed(loss)
        factor = (1 + math.cos(math.pi * progress)) / 2 if config.schedule == "cosine" else 1
        for (lr, decay), names in self._by_rates.items():
            for name in self._lazy.keys() & names:
                self._update_rows(name, gradients[name], factor * lr, decay)
            if dense := [name for name in names if name not in self._lazy and gradients[name].numel()]:
                tensors: list[Tensor] = [self._parameters[name] for name in dense]
                means, squares, steps = map(list, zip(*(self._state[name] for name in dense), strict=True))
                adam(
                    *(tensors, [gradients[name] for name in dense], means, squares, [], steps),
                    fused=all(tensor.is_contiguous() for tensor in tensors),
                    decoupled_weight_decay=config.optimizer == "adamw",
                    amsgrad=False,
                    beta1=BETA1,
                    beta2=BETA2,
                    lr=factor * lr,
                    weight_decay=decay,
                    eps=EPSILON,
                    maximize=False,
                )
        return loss

    def _summed(self, loss: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """One all-reduce carries the loss, the shared gradients, and the squared norm of the tables'."""
        gradients = {}
        for name, parameter in self._parameters.items():
            leaf = self._lazy[name].sampled_rows()[1] if name in self._lazy else parameter
            gradients[name] = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.contiguous()
            leaf.grad = None
        shared = [name for name in gradients if name not in self._tables]
        table_squares = [torch.dot(*[gradients[name].view(-1)] * 2) for name in self._tables]
        pieces = [loss, *table_squares, *(gradients[name] for name in shared)]
        flat = self._group.sum(torch.cat([piece.view(-1) for piece in pieces]))
        loss, *table_squares = flat[: 1 + len(table_squares)]
        joined = flat[1 + len(table_squares) :]
        for name, summed in zip(shared, joined.split([gradients[name].numel() for name in shared]), strict=True):
            gradients[name] = summed.view(gradients[name].shape)
        squared_norm = sum(table_squares, joined @ joined)
        if self._config.clip_norm:
            factor = (self._config.clip_norm / (squared_norm.sqrt() + 1e-6)).clamp(max=1)
            for gradient in gradients.values():
                gradient.mul_(factor)
        return loss.add(squared_norm, alpha=0), gradients  # Zero times a number that is not finite is NaN.

    def _update_rows(self, name: str, gradient: Tensor, lr: float, decay: float) -> None:
        rows = self._lazy[name].sampled_rows()[0]
        whole = [self._parameters[name], *self._state[name]]
        parameter, mean, square, steps = taken = [tensor.index_select(0, rows) for tensor in whole]
        gradient = gradient.to(parameter.device)
        if self._config.optimizer == "adamw":
            parameter.mul_(1 - lr * decay)
        elif decay:
            gradient = gradient.add(parameter, alpha=decay)
        steps += 1
        mean.lerp_(gradient, 1 - BETA1)
        square.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
        first, second = ((1 - beta ** steps.double()).to(parameter.dtype) for beta in (BETA1, BETA2))
        parameter.addcdiv_(mean, (square / second).sqrt_().add_(EPSILON).mul_(first), value=-lr)
        for tensor, updated in zip(whole, taken, strict=True):
            tensor.index_copy_(0, rows, updated)
        self._lazy[name].sampled = None

    def sharded_names(self) -> list[str]:
        """Those of the ``state_dict`` whose tensors have a row for each of this worker's nodes."""
        return [f"{name}.{part}" for name in self._tables for part in ("mean", "square", "steps")]

    def state_dict(self) -> dict[str, Tensor]:
        """As a checkpoint has it: the steps of node embeddings are counted by row, lazy or not."""
        state: dict[str, Tensor] = {}
        for name, (mean, square, steps) in self._state.items():
            steps = steps.expand(len(mean), 1) if name in self._tables else steps
            state |= {f"{name}.mean": mean, f"{name}.square": square, f"{name}.steps": steps.int()}
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, (mean, square, steps) in self._state.items():
            mean.copy_(state[f"{name}.mean"])
            square.copy_(state[f"{name}.square"])
            if mean.numel():
                steps.copy_(state[f"{name}.steps"] if steps.dim() else state[f"{name}.steps"].max())
