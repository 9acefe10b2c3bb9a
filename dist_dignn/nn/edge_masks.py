"""PyG's explainers hand their edge masks to every ``MessagePassing`` module in a model, and to nothing else."""

from torch import Tensor
from torch_geometric.nn import MessagePassing

from dist_dignn.errors import InputError


class EdgeMask(MessagePassing):
    def forward(self, z: Tensor) -> Tensor:
        """Some explainers read a layer's output here."""
        return z

    def applied(self, edge_index: object, edge_weight: Tensor | None) -> Tensor | None:
        """The weights times the mask, while there is one."""
        if not self.explain or (mask := self._edge_mask) is None:
            return edge_weight
        if not (isinstance(edge_index, Tensor) and not edge_index.is_floating_point()):
            raise InputError("An edge mask needs an edge_index. Give that in place of the sparse adjacency.")
        mask = mask.sigmoid() if self._apply_sigmoid else mask
        return mask if edge_weight is None else mask * edge_weight
