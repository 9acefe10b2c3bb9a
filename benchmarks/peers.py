"""What the speed benchmark times: our trainer's step, PyG's models, and the paper's layer written directly."""

import os
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import APPNP, LINKX, GATConv, GCNConv, MessagePassing, SAGEConv

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.distributed.meter import Meter
from dist_dignn.graph.block import TRAIN
from dist_dignn.job import Job, SilentListener
from dist_dignn.loaders.batch import SparseRows
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.layerwise import infer
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.partition import Partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.steps import train_step


class Ours:
    """The trainer's own model, batches and optimizer, on the first split."""

    def __init__(self, partition: Partition, request: Request, device: torch.device) -> None:
        job = Job(make_plan(request, partition.info.graph), partition, Location.of(os.devnull))
        self.data = task_of(partition.info.graph).load(job, Group(), device)
        self.trainer = SplitTrainer(job, self.data, Progress(), None, SilentListener(lambda: False))
        self.model = self.trainer.model
        self.batches = self.trainer.examples.batches(0)

    def step(self) -> None:
        self.data.whole.group.meter = Meter()  # It would otherwise keep the records of all steps.
        train_step(self.model, self.trainer.objective, self.trainer.optimizer, next(self.batches))

    def predict(self) -> None:
        """As a stored model does."""
        for norm in self.model.norms():
            norm.frozen = True
        list(infer(self.model, self.trainer.examples.evaluated[0].batch, 2**40, len(self.data.labels)))
        for norm in self.model.norms():
            norm.frozen = False


class TwoLayers(nn.Module):
    """Only the hidden layer has dropout. Without a ``convolution`` it is an MLP, whose output may be ``spread``."""

    def __init__(
        self, widths: tuple[int, int, int], dropout: float, convolution: Any = None, spread: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList((convolution or nn.Linear)(*pair) for pair in pairwise(widths))
        self.convolves = convolution is not None
        self.dropout = nn.Dropout(dropout)
        self.spread = spread

    def forward(self, x: Tensor, adjacency: Any) -> Tensor:
        graph = (adjacency,) if self.convolves else ()
        x = self.dropout(self.layers[0](x, *graph).relu())
        x = self.layers[1](x, *graph)
        return self.spread(x, adjacency) if self.spread else x


def pyg_network(kind: str, nodes: int, widths: tuple[int, int, int], dropout: float) -> nn.Module:
    """``widths`` are those of the features, the hidden layer and the output. Normalizations are cached."""
    if kind == "LINKX":
        return LINKX(nodes, *widths, num_layers=1, dropout=dropout)
    if kind == "APPNP":
        return TwoLayers(widths, dropout, spread=APPNP(K=10, alpha=0.1, cached=True))
    convolutions = {"MLP": None, "GCN": partial(GCNConv, cached=True), "GraphSAGE": SAGEConv, "GAT": GATConv}
    return TwoLayers(widths, dropout, convolutions[kind])


class Pyg(nn.Module):
    """One of PyG's networks on the same graph. ``library`` holds the adjacency: torch, torch-sparse or edge_index."""

    def __init__(
        self, partition: Partition, config: Plan, device: torch.device, kind: str, features: str, library: str
    ) -> None:
        super().__init__()
        data = load_worker_data(partition, config.model_copy(update={"encoder": "mlp"}), Group(), device)
        x, csr, classes = data.whole.features, data.whole.graph.csr, partition.info.graph.outputs
        if isinstance(x, SparseRows):
            x = torch.sparse_csr_tensor(x.csr.offsets, x.csr.columns.long(), x.values, (x.csr.rows, x.csr.width))
        self.x = x.to_sparse_csr() if features == "sparse" else x.to_dense()
        # A shard keeps a row's entries in the store's order, and the libraries want them by column.
        columns = csr.columns.long()[(csr.entry_rows() * csr.rows + csr.columns).argsort()]
        ones = torch.ones(csr.entries, device=device)
        self.adjacency = torch.sparse_csr_tensor(csr.offsets, columns, ones, (csr.rows,) * 2, check_invariants=True)
        if library == "torch-sparse":
            from torch_sparse import SparseTensor

            self.adjacency = SparseTensor.from_torch_sparse_csr_tensor(self.adjacency)
        if library == "edge_index":
            self.adjacency = torch.stack([columns, csr.entry_rows().long()])
        self.network = pyg_network(kind, csr.rows, (x.shape[1], config.hidden, classes), config.dropout)
        self.optimizer = torch.optim.Adam(self.to(device).parameters(), config.lr, fused=True)
        self.known = torch.nonzero(data.roles[:, 0] == TRAIN)[:, 0]  # A mask would make the host wait for a GPU.
        self.labels = data.labels[self.known].long()

    def forward(self) -> Tensor:
        return self.network(self.x, self.adjacency)

    def step(self) -> None:
        self.optimizer.zero_grad()
        F.cross_entropy(self.train()()[self.known], self.labels).backward()
        self.optimizer.step()

    @torch.no_grad()
    def predict(self) -> None:
        self.eval()()


class DirectLayer(MessagePassing):
    """``layer`` by message passing and the paper's iteration, unrolled. W is computed once, not each time."""

    def __init__(self, layer: ImplicitDiffusion, tol: float) -> None:
        super().__init__(aggr="add")
        self.layer, self.tol = layer, tol

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        layer, projected = self.layer, self.layer.theta_chi(x)
        weight = self.edge_updater(edge_index, p=layer.theta_phi(projected), q=layer.theta_varphi(x))
        chi = torch.bincount(edge_index[1], minlength=len(x)).clamp(min=1) * projected.norm(dim=1).tanh()
        z, before = x, None
        while before is None or (z - before).norm() > self.tol * z.norm():
            z, before = x - self.propagate(edge_index, z=z, weight=weight) / (layer.mu * chi[:, None]), z
        return z

    def edge_update(self, p_i: Tensor, p_j: Tensor, q_i: Tensor, q_j: Tensor) -> Tensor:
        return (p_i * p_j).sum(1).abs().tanh() * (1 / ((q_i - q_j).norm(dim=1) + 1e-6)).tanh()

    def message(self, z_i: Tensor, z_j: Tensor, weight: Tensor) -> Tensor:
        return weight[:, None] * (z_i - z_j)
