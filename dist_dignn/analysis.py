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
    """Compute the graph gradient ``(∇f)[i, j] = φ_ij (f_j − f_i)`` (equation 3).

    Args:
        f: (nodes, channels).
        edge_index: (2, edges).
        varphi: φ, (edges,).

    Returns:
        (edges, channels).
    """
    j, i = edge_index
    return varphi[:, None] * (f[j] - f[i])


def divergence(g: Tensor, edge_index: Tensor, varphi: Tensor, phi: Tensor, chi: Tensor) -> Tensor:
    """Compute the divergence ``(div g)_i = Σ_j φ_ij ϕ_ij (g[i, j] − g[j, i]) / 2χ_i`` (equation 5).

    Args:
        g: (edges, channels).
        edge_index: (2, edges).
        varphi: φ, (edges,).
        phi: ϕ, the edge measure, (edges,).
        chi: χ, the node measure, (nodes,).

    Returns:
        (nodes, channels). A node whose χ is 0 gets 0.
    """
    j, i = edge_index
    flow = (varphi * phi)[:, None] * g
    return _over(g.new_zeros(len(chi), g.shape[1]).index_add(0, i, flow).index_add(0, j, -flow), 2 * chi)


def laplacian(f: Tensor, edge_index: Tensor, weight: Tensor, chi: Tensor) -> Tensor:
    """Compute the Laplacian ``(Δf)_i = Σ_j W_ij (f_i − f_j) / χ_i`` (equation 7).

    Args:
        f: (nodes, channels).
        edge_index: (2, edges).
        weight: W, (edges,).
        chi: χ, (nodes,).

    Returns:
        (nodes, channels). A node whose χ is 0 gets 0.
    """
    return _over(torch.zeros_like(f).index_add(0, edge_index[1], -gradient(f, edge_index, weight)), chi)


def dirichlet_energy(f: Tensor, edge_index: Tensor, weight: Tensor) -> Tensor:
    """Compute the Dirichlet energy ``S(f) = ½ Σ_ij W_ij ‖f_j − f_i‖²`` (equation 12).

    Args:
        f: (nodes, channels).
        edge_index: (2, edges).
        weight: W, (edges,).

    Returns:
        A scalar tensor.
    """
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
    """Find the f that minimizes ``S(f) + μ Σ_known χ_i ‖f_i − values_i‖²`` (equations 13 and 14).

    On a connected component without a known node, every constant is a minimum. Such a component gets the constant that
    iterating from ``values`` would give (Lemma 6), which is their mean weighted by ``Σ_j W_ij``.

    Args:
        values: (nodes, channels).
        known: (nodes,), a boolean mask of the nodes whose values constrain f.
        edge_index: (2, edges), with both directions of each edge.
        weight: W, (edges,), symmetric and not negative.
        chi: χ, (nodes,).
        mu: The weight of the constraint, a positive number.
        tol: The relative residual at which conjugate gradients stop.

    Returns:
        f, (nodes, channels), without a gradient.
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
    """Compute the largest eigenvalue of Δ by Lanczos iteration.

    Args:
        edge_index: (2, edges), with both directions of each edge.
        weight: W, (edges,), symmetric and not negative.
        chi: χ, (nodes,).
        tol: The relative accuracy of the eigenvalue.

    Returns:
        λ_max. The paper's own iteration converges if μ is greater.
    """
    matrix = _symmetric_weights(edge_index, weight, len(chi))
    # Δ is similar to this symmetric matrix.
    scale = scipy.sparse.diags_array(_array(_over(torch.ones_like(chi)[:, None], chi))[:, 0] ** 0.5)
    similar = (scale @ (scipy.sparse.diags_array(matrix.sum(axis=1)) - matrix) @ scale).tocsr()
    if not similar.count_nonzero():
        return 0.0
    start = np.random.default_rng(0).standard_normal(len(chi))
    return float(scipy.sparse.linalg.eigsh(similar, 1, which="LA", v0=start, tol=tol, return_eigenvectors=False)[0])
