"""Graph classification as the DIGNN paper ran it, around our implicit layer.

Unlike `train`, it holds out no validation fold, keeps the batches in one order, and scores with BatchNorm's running
averages. The figure is each fold's best test accuracy over the epochs.
"""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.model_selection import StratifiedKFold
from torch import nn

from benchmarks.harness import as_pyg
from benchmarks.published import PUBLISHED
from dist_dignn.config import resolve_config
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.nn.ops.adjacency import graph_from_edges


def relu_stack(*widths):
    return nn.Sequential(*(part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())))


class Model(nn.Module):
    def __init__(self, features, width, mu):
        super().__init__()
        self.before = nn.Sequential(relu_stack(features, 64, width), nn.Linear(width, width), nn.BatchNorm1d(width))
        self.diffusion, self.after = ImplicitDiffusion(width, mu), relu_stack(*[width] * 4)
        self.head = nn.Sequential(relu_stack(*[width] * 4), nn.Linear(width, 2), nn.Dropout(0.5))

    def forward(self, x, graph, members):
        z = self.after(self.diffusion(self.before(x), graph))
        return self.head(z.new_zeros(int(members.max()) + 1, z.shape[1]).index_add(0, members, z))


def batch_of(data, labels, graphs):
    graphs = torch.as_tensor(np.sort(graphs))
    part = data.subgraph(torch.isin(data.batch, graphs))
    inputs = part.x, graph_from_edges(part.x, part.edge_index, None, "auto"), torch.searchsorted(graphs, part.batch)
    return inputs, labels[graphs]


def test_selected(name, changes):
    data, config, generator = as_pyg(name), resolve_config(name, None, changes), np.random.default_rng(0)
    labels, curves = data.y[data.y >= 0], []
    torch.manual_seed(config.seed)
    for train, test in StratifiedKFold(10, shuffle=True, random_state=config.seed).split(labels, labels):
        parts = np.split(generator.permutation(train), range(config.batch_size, len(train), config.batch_size))
        batches, (inputs, truth) = [batch_of(data, labels, part) for part in parts], batch_of(data, labels, test)
        model = Model(data.num_features, config.hidden, config.mu)
        optimizer = torch.optim.Adam(model.parameters(), config.lr, weight_decay=config.weight_decay, fused=True)
        curves.append([])
        for _ in range(config.epochs):
            for given, wanted in batches:
                optimizer.zero_grad()
                F.cross_entropy(model.train()(*given), wanted).backward()
                optimizer.step()
            with torch.no_grad():
                curves[-1].append(100 * (model.eval()(*inputs).argmax(1) == truth).double().mean().item())
    curves = np.array(curves)
    best = ", ".join(
        f"{curves[:, :epochs].max(1).mean():.1f} of {epochs}" for epochs in sorted({100, 200, config.epochs})
    )
    print(f"{name}: the best epoch scores {best} epochs, and the last {curves[:, -1].mean():.1f}", end="; ")
    print(f"published {PUBLISHED[name, 'dignn']}")
