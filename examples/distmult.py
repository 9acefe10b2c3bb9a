"""A decoder of its own: DistMult (Yang et al., 2015), which scores a pair by a weighted product of its embeddings.

dist-dignn train demo --task link --set head=examples.distmult:DistMult --workers 2 --out runs/distmult
"""

from typing import Any

from torch import Tensor, nn


class DistMult(nn.Module):
    """``Σ_c r_c z_ic z_jc``, with one r for each output. Of a single node or a whole graph, it is a Linear."""

    def __init__(self, width: int, outputs: int, settings: Any) -> None:
        super().__init__()
        self.relations = nn.Linear(width, outputs)

    def forward(self, z: Tensor) -> Tensor:
        """From (examples, the nodes of each, width) to (examples, outputs)."""
        product = z[:, 0] * z[:, 1] if z.shape[1] == 2 else z[:, 0]
        return self.relations(product)
