"""The plain PyTorch kernels, with torch-sparse's SpMM for the products."""

from weakref import WeakKeyDictionary

from torch import Tensor
from torch_sparse import SparseTensor

from dist_dignn.kernels.csr import Csr
from dist_dignn.kernels.torch_backend import (  # noqa: F401
    choose_rows,
    column_sums,
    diagonals,
    dropout,
    edge_scores,
    factorize,
    mass_shares,
    measure_edges,
    moments,
    norm_gradients,
    normalize,
    row_sums,
    score_gradients,
    sparse_dropout,
    take,
    tanh_flow_gradients,
    tanh_flows,
    weight_gradients,
)

_PATTERNS: WeakKeyDictionary[Csr, SparseTensor] = WeakKeyDictionary()


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    if not csr.entries:
        return x.new_zeros(csr.rows, x.shape[1])
    if csr not in _PATTERNS:
        sizes = csr.rows, csr.width
        _PATTERNS[csr] = SparseTensor(rowptr=csr.offsets, col=csr.columns.long(), sparse_sizes=sizes, is_sorted=True)
    return _PATTERNS[csr].set_value(None if weight is None else weight.detach(), layout="csr") @ x.detach()


def relax(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    out.lerp_(aggregate(csr, weight, z).mul_(scale[:, None]).add_(start), omega)
