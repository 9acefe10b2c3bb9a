"""GIND's regularizers R(y). Each function gives the gradient of R, of which a block first takes one step."""

import torch
from torch import Tensor

from dist_dignn.distributed.functions import summed, transposed_product
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.ops.edges import product


def laplacian(y: Tensor, batch: Batch) -> Tensor:
    """``R = Σ_ij A_ij ‖y_i − y_j‖² / N``, which favors neighbors that are alike."""
    graph = batch.graph
    ones = y.new_ones(len(y), 1)
    nodes = int(batch.group.sum(torch.tensor(len(y))))
    if graph.symmetric:
        degree = graph.degree[:, None]
        return (degree * y - product(graph, y)) * (4 / nodes)
    degree = graph.multiply(ones) + graph.multiply_transposed(ones)
    return (degree * y - product(graph, y) - transposed_product(graph, y)) * (2 / nodes)


def decorrelation(y: Tensor, batch: Batch) -> Tensor:
    """R is the mean square of the cosines between different channels, which favors channels that differ."""
    gram = summed(batch.group, y.T @ y)
    inverse_norms = (gram.diagonal() + 1e-8).rsqrt()
    scales = inverse_norms[:, None] * inverse_norms
    cosines = gram * scales * (1 - torch.eye(len(gram), dtype=y.dtype, device=y.device))
    return y @ (cosines * scales - (cosines.square().sum(0) * inverse_norms**2).diag()) * (4 / gram.numel())


REGULARIZERS = {"laplacian": laplacian, "decorrelation": decorrelation}
