"""Dense products in bfloat16. The weights, the implicit layer and all sums over nodes keep their precision."""

from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.nn.implicit import ImplicitDiffusion


def multiply_in_bfloat16(module: nn.Module) -> None:
    if type(module) is nn.Linear:
        module.forward = partial(_linear, module)  # type: ignore[method-assign]
    for name, child in module.named_children():
        if name != "implicit" and not isinstance(child, ImplicitDiffusion):
            multiply_in_bfloat16(child)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    product = F.linear(x.bfloat16(), layer.weight.bfloat16()).to(x.dtype)
    return product if layer.bias is None else product.add_(layer.bias)
