"""The paper's equations with dense matrices, written without any of the package's code."""

import torch


def adjacency(nodes, edge_index, edge_weight=None):
    weight = torch.ones(edge_index.shape[1], dtype=torch.float64) if edge_weight is None else edge_weight
    return weight.new_zeros(nodes, nodes).index_put((edge_index[1], edge_index[0]), weight, accumulate=True)


def laplacian(layer, x, a):
    degree = a.sum(1)
    if layer.laplacian == "normalized":  # equation 36
        root = torch.where(degree > 0, degree, 1).sqrt()
        return (torch.diag(degree) - a) / root[:, None] / root[None, :]
    if layer.laplacian == "neural":  # equations 8 to 10
        projected = x @ layer.theta_chi.weight.T
        p = projected @ layer.theta_phi.weight.T
        distance = ((x[:, None] - x[None, :]) @ layer.theta_varphi.weight.T).norm(dim=2)
        w = a * (p @ p.T).abs().tanh() * (1 / (distance + 1e-6)).tanh()
        chi = degree * projected.norm(dim=1).tanh()
    else:
        w, chi = a, degree if layer.laplacian == "random_walk" else torch.ones_like(degree)
    return (torch.diag(w.sum(1)) - w) / torch.where(chi > 0, chi, 1)[:, None]  # equation 7


def equilibrium(layer, x, edge_index, edge_weight=None):
    """Equation 18, solved directly."""
    delta = laplacian(layer, x, adjacency(len(x), edge_index, edge_weight))
    return torch.linalg.solve(torch.eye(len(x), dtype=x.dtype) + delta / layer.mu, x)
