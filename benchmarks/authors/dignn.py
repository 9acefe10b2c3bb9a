"""DIGNN on a set of graphs, around our implicit layer. Unlike `train`, it scores with BatchNorm's running averages."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.authors.splits import graph_folds
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.nn.ops.adjacency import graph_from_edges
from dist_dignn.solvers import Solution, SolveStats

GRID = {
    "hidden": [16, 32, 64],
    "mu": [1.25, 2.1, 2.2, 2.4, 2.5, 5, 7.5],
    "lr": [0.001, 0.005, 0.01],
    "picard_iterations": [2, 4, 10, 20],
}
"""The paper's (section E.1.3), without the dearest width and cap, and without dropout, which no set chose."""


class CutShort:
    """The paper's iteration for a fixed number of sweeps, forward and backward, even where it diverges."""

    tol = 1e-4

    def __init__(self, sweeps):
        self.sweeps = sweeps

    def __call__(self, system, rhs):
        z = rhs / system.mass[:, None]
        for _ in range(self.sweeps):
            z += (rhs - system.apply(z)) / system.mass[:, None]
        return Solution(z, SolveStats("picard", self.sweeps, 0, "not measured", converged=True))


def relu_stack(*widths):
    return nn.Sequential(*(part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())))


class Model(nn.Module):
    def __init__(self, features, width, mu, sweeps):
        super().__init__()
        self.before = nn.Sequential(relu_stack(features, 64, width), nn.Linear(width, width), nn.BatchNorm1d(width))
        self.diffusion, self.after = ImplicitDiffusion(width, mu), relu_stack(*[width] * 4)
        self.diffusion._solver = CutShort(sweeps)
        self.head = nn.Sequential(relu_stack(*[width] * 4), nn.Linear(width, 2), nn.Dropout(0.5))

    def forward(self, x, graph, members):
        z = self.after(self.diffusion(self.before(x), graph))
        return self.head(z.new_zeros(int(members.max()) + 1, z.shape[1]).index_add(0, members, z))


def batch_of(data, labels, graphs):
    graphs = torch.as_tensor(np.sort(graphs))
    part = data.subgraph(torch.isin(data.batch, graphs))
    inputs = part.x, graph_from_edges(part.x, part.edge_index, None, "auto"), torch.searchsorted(graphs, part.batch)
    return inputs, labels[graphs]


def on_graphs(data, config) -> np.ndarray:
    """Test accuracy by fold and epoch. Nine folds train."""
    labels, curves = data.y[data.y >= 0], np.zeros((10, config.epochs))
    torch.manual_seed(config.seed)
    for fold, (parts, test) in enumerate(graph_folds(labels, config.batch_size)):
        *batches, (inputs, truth) = (batch_of(data, labels, graphs) for graphs in (*parts, test))
        model = Model(data.num_features, config.hidden, config.mu, config.picard_iterations)
        optimizer = torch.optim.Adam(model.parameters(), config.lr, weight_decay=config.weight_decay, fused=True)
        for epoch in range(config.epochs):
            for given, wanted in batches:
                optimizer.zero_grad()
                F.cross_entropy(model.train()(*given), wanted).backward()
                optimizer.step()
            with torch.no_grad():
                curves[fold, epoch] = 100 * (model.eval()(*inputs).argmax(1) == truth).double().mean().item()
    return curves
