"""The calculus of the DIGNN paper (its sections 2 and 3), for a graph in one process.

Column ``(j, i)`` of ``edge_index`` is the paper's edge [i, j], and an undirected graph lists both directions.
A function on the nodes is (nodes, channels), and one on the edges (edges, channels). ``weight`` is ``W = φ²ϕ``, as
``ImplicitDiffusion.geometry`` gives it. The first four functions are differentiable.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
import torch
from torch import Tensor

from dist_dignn.errors import DistDignnError, InputError

__all__ = ["dirichlet_energy", "divergence", "gradient", "laplacian", "largest_eigenvalue", "solve_constrained"]


def gradient(f: Tensor, edge_index: Tensor, varphi: Tensor) -> Tensor:
    """Equation 3: ``(∇f)[i, j] = φ_ij (f_j − f_i)``."""
    j, i = edge_index
    return varphi[:, None] * (f[j] - f[i])


def divergence(g: Tensor, edge_index: Tensor, varphi: Tensor, phi: Tensor, chi: Tensor) -> Tensor:
    """Equation 5: ``(div g)_i = Σ_j φ_ij ϕ_ij (g[i, j] − g[j, i]) / 2χ_i``. It is 0 where χ is."""
    (j, i) = edge_index
    flow = (varphi * phi)[:, None] * g
    return _over(g.new_zeros(len(chi), g.shape[1]).index_add(0, i, flow).index_add(0, j, -flow), 2 * chi)


def laplacian(f: Tensor, edge_index: Tensor, weight: Tensor, chi: Tensor) -> Tensor:
    """Equation 7: ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i``. It is 0 where χ is."""
    return _over(torch.zeros_like(f).index_add(0, edge_index[1], -gradient(f, edge_index, weight)), chi)


def dirichlet_energy(f: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    """Equation 12: ``S(f) = ½ Σ_ij W_ij ‖f_j − f_i‖²``."""
    j, i = edge_index
    return weight @ (f[j] - f[i]).square().sum(1) / 2


def _over(sums: Tensor, chi: Tensor) -> Tensor:
    return sums * torch.where(chi > 0, 1 / torch.where(chi > 0, chi, 1), 0)[:, None]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _symmetric_weights(edge_index: Tensor, weight: Tensor, nodes: int) -> scipy.sparse.csr_array:
    j, i = edge_index.cpu().numpy()
    matrix = scipy.sparse.csr_array((_array(weight), (i, j)), shape=(nodes, nodes))
    matrix.eliminate_zeros()
    if matrix.nnz and (matrix.min() < 0 or abs(matrix - matrix.T).max() > 1e-5 * matrix.max()):
        raise InputError("This needs weights that are symmetric and not negative. List each edge in both directions.")
    return (matrix + matrix.T) / 2


def solve_constrained(
    values: Tensor, known: Tensor, edge_index: Tensor, weight: Tensor, chi: Tensor, mu: float, tol: float = 1e-10
) -> Tensor:
    """Equations 13 and 14: the f that minimizes ``S(f) + μ Σ_known χ_i ‖f_i − values_i‖²``.

    ``known`` is a mask of the nodes. Where no known node is in reach, every constant is a minimum. Such a component
    gets the one that iterating from ``values`` would give (Lemma 6): their mean, weighted by ``Σ_j W_ij``.
    """
    if known.dtype != torch.bool or known.shape != chi.shape or not mu > 0:
        raise InputError("known must be a boolean mask of shape (nodes,), and mu positive.")
    matrix = _symmetric_weights(edge_index, weight, len(chi))
    y = _array(values)
    mass = mu * _array(chi * known)
    outflow = matrix.sum(axis=1)
    component = scipy.sparse.csgraph.connected_components(matrix)[1]
    shares = np.where(outflow > 0, outflow, 1)
    shares /= np.bincount(component, shares)[component]
    f = np.stack([np.bincount(component, shares * column)[component] for column in y.T], axis=1)
    held = np.bincount(component, mass)[component] > 0
    system = (scipy.sparse.diags_array(mass + outflow) - matrix).tocsr()[held][:, held]
    preconditioner = scipy.sparse.diags_array(1 / system.diagonal())
    for channel in range(y.shape[1] if held.any() else 0):
        f[held, channel], failed = scipy.sparse.linalg.cg(
            system, (mass * y[:, channel])[held], rtol=tol, M=preconditioner
        )
        if failed:
            raise DistDignnError(f"The solve did not reach a relative residual of {tol:g}. Raise tol or mu.")
    return torch.from_numpy(f).to(values)


def largest_eigenvalue(edge_index: Tensor, weight: Tensor, chi: Tensor, tol: float = 1e-6) -> float:
    """λ_max of Δ, by Lanczos iteration. The paper's own iteration converges if μ is greater."""
    matrix = _symmetric_weights(edge_index, weight, len(chi))
    # Δ is similar to this symmetric matrix.
    scale = scipy.sparse.diags_array(_array(_over(torch.ones_like(chi)[:, None], chi))[:, 0] ** 0.5)
    similar = (scale @ (scipy.sparse.diags_array(matrix.sum(axis=1)) - matrix) @ scale).tocsr()
    if not similar.count_nonzero():
        return 0.0
    start = np.random.default_rng(0).standard_normal(len(chi))
    return float(scipy.sparse.linalg.eigsh(similar, 1, which="LA", v0=start, tol=tol, return_eigenvectors=False)[0])
