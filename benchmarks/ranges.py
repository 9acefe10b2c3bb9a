"""What long ranges cost, and how soon they pay. One thread.

python -m benchmarks.ranges cost GRAPH      a step of `dignn-deep` beside the same stack with one-hop blocks
python -m benchmarks.ranges growth          a step on generated road-like graphs of two sizes
python -m benchmarks.ranges pyg GRAPH       the time to the best validation score of PyG's 16-layer GraphSAGE
"""

import argparse
import time
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import as_pyg, hardware, median_seconds, print_header, print_row
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Epoch, Job
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import cache_root
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.steps import train_step
from tests.support.roads import road_data

STEP = {"mu": 1e-3, "label_propagation": False}
"""Label propagation is solved before the first step."""


class Until:
    """Stops a run at a validation score."""

    def __init__(self, goal=float("inf")):
        self.goal, self.best, self.epoch = goal, 0, 0

    def report(self, event):
        if isinstance(event, Epoch):
            self.best, self.epoch = max(self.best, event.metrics["val_accuracy"]), event.epoch

    def stop_requested(self):
        return self.best >= self.goal


def trainer(graph, listener, **settings):
    store = open_graph(graph, cache_root())
    config = make_plan(Request.of({"model": "dignn-deep", **settings}), store.info)
    job = Job(config, ensure_partition(store, 1, cache_root()), cache_root())
    data = load_worker_data(job.partition, config, Group(), torch.device("cpu"))
    return SplitTrainer(job, data, Progress(), None, listener)


def step(graph, **settings):
    run = trainer(graph, Until(), **STEP | settings)
    batch = next(run.examples.batches(0))
    return partial(train_step, run.model, run.objective, run.optimizer, batch)


def compare(steps, repeats):
    times = median_seconds(steps, repeats)
    print_header("", "step (ms)", "÷ the first")
    for name, seconds in times.items():
        print_row([name, f"{1000 * seconds:,.0f}", f"{seconds / next(iter(times.values())):.2f}"])


class Sage(nn.Module):
    """With the residuals and the norm of the best published recipes, on a sparse adjacency."""

    def __init__(self, features, classes, layers=16, width=64):
        super().__init__()
        inputs = [features] + [width] * (layers - 1)
        self.convolutions = nn.ModuleList(SAGEConv(size, width) for size in inputs)
        self.norms, self.head = nn.ModuleList(nn.BatchNorm1d(width) for _ in inputs), nn.Linear(width, classes)

    def forward(self, h, adjacency):
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            h = F.dropout(norm(convolution(h, adjacency)).relu(), 0.2, self.training)
        return self.head(h)


def pyg_curve(graph, epochs):
    """The validation score and the time after each epoch."""
    data = as_pyg(graph)
    train, val = data.train_mask[:, 0], data.val_mask[:, 0]
    model, adjacency = Sage(data.num_features, int(data.y.max()) + 1), to_torch_csr_tensor(data.edge_index)
    optimizer, started = torch.optim.Adam(model.parameters(), 0.01, fused=True), time.perf_counter()
    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(data.x, adjacency)[train], data.y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = model.eval()(data.x, adjacency).argmax(1) == data.y
        yield right[val].double().mean().item(), time.perf_counter() - started


def against_pyg(graph, epochs):
    torch.manual_seed(0)
    curve = list(pyg_curve(graph, epochs))
    goal, theirs = best = max(curve, key=lambda point: point[0])
    print_header("model", "validation", "epoch", "seconds", "÷ PyG's")
    print_row(
        [f"PyG's GraphSAGE, best of {epochs} epochs", f"{100 * goal:.1f}", curve.index(best) + 1, f"{theirs:.1f}", ""]
    )
    trainer(road_data(200), Until(), epochs=2).run()  # Kernels compile once for an installation.
    for name, settings in (("`dignn-deep`", {}), ("without label propagation", {"label_propagation": False})):
        until, started = Until(goal), time.perf_counter()
        trainer(graph, until, **settings).run()
        ours = time.perf_counter() - started
        ratio = f"{ours / theirs:.2f}" if until.stop_requested() else "not reached"
        print_row([name, f"{100 * until.best:.1f}", until.epoch, f"{ours:.1f}", ratio])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["cost", "growth", "pyg"])
    parser.add_argument("graph", nargs="?", metavar="GRAPH")
    parser.add_argument("--nodes", type=int, default=30_000, help="of the smaller generated graph")
    parser.add_argument("--epochs", type=int, default=400, help="for PyG")
    options = parser.parse_args()
    if options.part != "growth" and not options.graph:
        parser.error(f"{options.part} needs GRAPH")
    torch.set_num_threads(1)
    print(hardware())
    if options.part == "cost":
        changes = {
            "one-hop blocks": {"ranges": 0},
            "with ranges": {},
            "by Chebyshev's iteration": {"solver": "chebyshev"},
        }
        compare({name: step(options.graph, **settings) for name, settings in changes.items()}, repeats=15)
    elif options.part == "growth":
        compare(
            {f"{nodes:,} nodes": step(road_data(nodes)) for nodes in (options.nodes, 10 * options.nodes)}, repeats=5
        )
    else:
        against_pyg(options.graph, options.epochs)


if __name__ == "__main__":
    main()
