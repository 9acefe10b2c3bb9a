"""What the speed benchmark times: our trainer's step, PyG's models, and the paper's layer written directly."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import APPNP, GCNConv, MessagePassing

from dist_dignn.config import Config
from dist_dignn.data.block import TRAIN
from dist_dignn.inference.layerwise import infer
from dist_dignn.nn import ImplicitDiffusion
from dist_dignn.parallel import Group
from dist_dignn.partition import Partition
from dist_dignn.sampling.batch import SparseRows
from dist_dignn.sampling.loaders import labeled_batches
from dist_dignn.sampling.worker_data import load_worker_data
from dist_dignn.tasks import task_of
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import train_step


class Ours:
    def __init__(self, partition: Partition, config: Config, device: torch.device) -> None:
        self.data = load_worker_data(partition, config, Group(), device)
        self.task = task_of(partition.info.graph)
        self.model = self.task.build_model(config, self.data.whole.ids, split=0)
        self.optimizer = ShardedAdam(self.model, config, Group())
        self.batches = labeled_batches(self.data, config, 0, partition.info.graph.splits[0].train, first_step=0)

    def step(self) -> None:
        train_step(self.model, self.task.objective, self.optimizer, next(self.batches))
        solves = self.model.diffusion.solves
        assert solves.forward.converged and solves.backward.converged

    def predict(self) -> None:
        """As a stored model does."""
        for norm in self.model.norms():
            norm.frozen = True
        list(infer(self.model, self.data.for_split(0), 2**40, len(self.data.labels)))
        for norm in self.model.norms():
            norm.frozen = False


class Pyg(nn.Module):
    """A two-layer GCN, or APPNP with ten steps. The normalization is cached, and only the hidden layer has dropout."""

    def __init__(
        self, partition: Partition, config: Config, device: torch.device, kind: str, features: str, library: str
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
        widths = (x.shape[1], config.hidden), (config.hidden, classes)
        self.layers = nn.ModuleList(GCNConv(*w, cached=True) if kind == "GCN" else nn.Linear(*w) for w in widths)
        self.spread = None if kind == "GCN" else APPNP(K=10, alpha=0.1, cached=True)
        self.optimizer = torch.optim.Adam(self.to(device).parameters(), config.lr, fused=True)
        self.known, self.dropout = data.roles[:, 0] == TRAIN, config.dropout
        self.labels = data.labels[self.known].long()

    def forward(self) -> Tensor:
        graph = () if self.spread else (self.adjacency,)
        x = self.layers[1](F.dropout(self.layers[0](self.x, *graph).relu(), self.dropout, self.training), *graph)
        return self.spread(x, self.adjacency) if self.spread else x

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
