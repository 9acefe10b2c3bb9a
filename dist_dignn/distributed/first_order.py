"""Backward passes that cannot be differentiated again."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from dist_dignn.errors import InputError


def second_order_refusal() -> InputError:
    return InputError(
        "Second derivatives (create_graph=True) work through ImplicitDiffusion and diffuse on an edge_index, but not "
        "through this operation of the trainer. Leave create_graph out."
    )


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Make a backward pass refuse second derivatives. With ``once_differentiable``, some silently come out as 0."""

    @wraps(backward)
    def checked(ctx: Any, *gradients: Any) -> Any:
        if torch.is_grad_enabled():
            raise second_order_refusal()
        return backward(ctx, *gradients)

    return checked
