"""A training step of DIGNN beside PyG's two-layer GCN, and the layer's memory against its number of sweeps.

python -m benchmarks.step_time [GRAPH] [--threads T] [--data-root DIR]
"""

import argparse
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.harness import hardware, median_seconds, print_header, print_row
from dist_dignn.config import Config, resolve_config
from dist_dignn.data.block import TRAIN
from dist_dignn.data.sources import data_set_name, open_graph
from dist_dignn.nn.batch import SparseRows
from dist_dignn.parallel import Group
from dist_dignn.partition import Partition, ensure_partition
from dist_dignn.storage import cache_root
from dist_dignn.training.batches import lessons
from dist_dignn.training.memory import peak_rss_mib
from dist_dignn.training.model_store import build_model
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import train_step
from dist_dignn.training.tasks import Classification
from dist_dignn.training.worker_data import WorkerData, load_worker_data

CPU = torch.device("cpu")


class DignnStep:
    """Forward, backward and optimizer, by the trainer's own function."""

    def __init__(self, partition: Partition, config: Config) -> None:
        self.data = load_worker_data(partition, config, Group(), CPU)
        self.model = build_model(config, partition.info.graph, self.data.whole.ids, split=0)
        self.optimizer = ShardedAdam(self.model, config.lr, config.weight_decay, Group())
        self.lessons = lessons(self.data, config, 0, partition.info.graph.splits[0].train, first_step=0)
        self.sweeps: list[tuple[int, int]] = []

    def __call__(self) -> None:
        train_step(self.model, Classification(), self.optimizer, next(self.lessons))
        forward, backward = self.model.diffusion.solves.forward, self.model.diffusion.solves.backward
        assert forward and backward and forward.converged and backward.converged
        self.sweeps.append((forward.sweeps, backward.sweeps))


class GcnStep:
    """PyG's GCNConv twice, on a CSR adjacency with cached normalization. Only the hidden layer has dropout."""

    def __init__(self, data: WorkerData, config: Config, classes: int, *, sparse: bool) -> None:
        from torch_geometric.nn import GCNConv

        x, csr = data.whole.features, data.whole.graph.csr
        if isinstance(x, SparseRows):
            x = torch.sparse_csr_tensor(x.csr.offsets, x.csr.columns.long(), x.values, (x.csr.rows, x.csr.width))
        self.x: Tensor = x.to_sparse_csr() if sparse else x.to_dense()
        self.adjacency = torch.sparse_csr_tensor(
            csr.offsets, csr.columns.long(), torch.ones(csr.entries), (csr.rows,) * 2
        )
        self.layers = nn.ModuleList(
            [GCNConv(x.shape[1], config.hidden, cached=True), GCNConv(config.hidden, classes, cached=True)]
        )
        self.optimizer = torch.optim.Adam(self.layers.parameters(), config.lr, fused=True)
        self.train, self.dropout = data.roles[:, 0] == TRAIN, config.dropout
        self.labels = data.labels[self.train].long()

    def __call__(self) -> None:
        self.optimizer.zero_grad()
        hidden = F.dropout(self.layers[0](self.x, self.adjacency).relu(), self.dropout)
        F.cross_entropy(self.layers[1](hidden, self.adjacency)[self.train], self.labels).backward()
        self.optimizer.step()


def span(values: list[int]) -> str:
    return str(values[0]) if min(values) == max(values) else f"{min(values)} to {max(values)}"


def compare_times(partition: Partition, configs: dict[str, Config], repeats: int) -> None:
    ours = {name: DignnStep(partition, config) for name, config in configs.items()}
    config, classes = configs["dignn"], len(partition.info.graph.classes)
    plain = load_worker_data(partition, config.model_copy(update={"encoder": "mlp"}), Group(), CPU)
    gcns = {
        f"GCN, {kind} features": GcnStep(plain, config, classes, sparse=kind == "sparse")
        for kind in ("dense", "sparse")
    }
    seconds = median_seconds({**ours, **gcns}, repeats)
    print_header("model", "step (ms)", "÷ dense GCN", "÷ sparse GCN", "sweeps forward", "sweeps backward")
    for name, taken in seconds.items():
        sweeps = [span(list(counts)) for counts in zip(*ours[name].sweeps, strict=True)] if name in ours else ["", ""]
        print_row([name, f"{1000 * taken:.0f}", *(f"{taken / seconds[gcn]:.2f}" for gcn in gcns), *sweeps])


def measure_memory(partition: Partition, config: Config) -> tuple[int, float]:
    step = DignnStep(partition, config)
    for _ in range(3):
        step()
    return step.sweeps[-1][0], peak_rss_mib()


def compare_memory(partition: Partition, config: Config) -> None:
    print_header("Jacobi, μ", "sweeps", "peak memory (MiB)", "÷ first row")
    first = None
    for mu in (config.mu, config.mu / 25, config.mu / 250):
        # A process for each, since a peak cannot be reset.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            changed = config.model_copy(update={"mu": mu, "solver": "jacobi"})
            sweeps, peak = process.submit(measure_memory, partition, changed).result()
        first = first or peak
        print_row([f"{mu:g}", sweeps, f"{peak:.0f}", f"{peak / first:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("graph", nargs="?", default="cornell5")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--data-root")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(options.threads)
    partition = ensure_partition(open_graph(options.graph, cache_root(), options.data_root), 1, cache_root())
    configs = {
        model: resolve_config(data_set_name(options.graph), None, {"model": model, "hidden": options.hidden})
        for model in ("dignn", "dignn-rw")
    }
    print(f"{options.graph}, width {configs['dignn'].hidden}, tolerance {configs['dignn'].tol:g}")
    print(f"{options.threads} threads; {hardware()}; median of {options.repeats} steps")
    compare_times(partition, configs, options.repeats)
    compare_memory(partition, configs["dignn"])


if __name__ == "__main__":
    main()
