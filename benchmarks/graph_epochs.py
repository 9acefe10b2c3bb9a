"""An epoch on a set of graphs, beside PyG's three-layer GIN of DIGNN's width and batch size. One thread.

python -m benchmarks.graph_epochs nci1
python -m benchmarks.graph_epochs nci1 --beside CHECKOUT    also our models as another checkout runs them

Each model has a process of its own, and they take turns. Scoring is a pass over all graphs, as `train` makes one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.harness import as_pyg, hardware, open_whole, preset_request, print_header, print_row
from dist_dignn.allocation import reuse_blocks
from dist_dignn.distributed import Group
from dist_dignn.loaders.steps import labeled_batches, steps_per_epoch, training_units
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.layerwise import infer
from dist_dignn.planning.plan import make_plan
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import train_step

OURS = ["dignn", "dignn-rw", "gind", "ignn"]
GINS = ["GIN", "GIN, batches kept"]
"""The second collates its batches once, and so never shuffles."""
WARMUP = 2


def ours(graph, name):
    partition = open_whole(graph)
    config, task = (
        make_plan(preset_request(graph, {"model": name}), partition.info.graph),
        task_of(partition.info.graph),
    )
    data = load_worker_data(partition, config, Group(), torch.device("cpu"))
    model, units = task.build(config, data.whole.ids, 0).network, len(training_units(data, 0))
    optimizer, batches = ShardedAdam(model, config, Group()), labeled_batches(data, config, 0, units, 0, pooled=True)

    def train():
        for _ in range(steps_per_epoch(data, config, units)):
            train_step(model, task.objective, optimizer, next(batches))

    scored = data.for_evaluation(0)
    return train, lambda: list(infer(model, scored, 2**40, len(data.labels)))


def gin(graph, keep):
    """As in PyG's example: an MLP with BatchNorm in each layer, sum pooling, and an MLP."""
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn import GIN, MLP, global_add_pool

    data, config, graphs = as_pyg(graph), preset_request(graph, {}).as_plan(), []
    sizes, owners = data.batch.bincount(), data.batch[data.edge_index[1]]
    firsts, edges = sizes.cumsum(0) - sizes, data.edge_index.split(owners.bincount(minlength=len(sizes)).tolist(), 1)
    for first, x, edge_index in zip(firsts, data.x.split(sizes.tolist()), edges, strict=True):
        graphs.append(Data(x=x, edge_index=edge_index - first, y=data.y[first, None]))
    training = [each for each, trains in zip(graphs, data.train_mask[firsts, 0], strict=True) if trains]
    loaders = DataLoader(training, config.batch_size, shuffle=True), DataLoader(graphs, config.batch_size)
    batches, scored = map(list, loaders) if keep else loaders
    width = config.hidden
    body, head = GIN(data.num_features, width, 3, norm="batch_norm"), MLP([width, width, int(data.y.max()) + 1])
    model = nn.ModuleList([body, head])
    optimizer = torch.optim.Adam(model.parameters(), config.lr, fused=True)

    def outputs(batch):
        return head(global_add_pool(body(batch.x, batch.edge_index), batch.batch))

    def train():
        model.train()
        for batch in batches:
            optimizer.zero_grad()
            F.cross_entropy(outputs(batch), batch.y).backward()
            optimizer.step()

    @torch.no_grad()
    def score():
        model.eval()
        return [outputs(batch) for batch in scored]

    return train, score


def serve(graph, name):
    """An epoch for each line of the input."""
    torch.set_num_threads(1)
    reuse_blocks()
    tasks = ours(graph, name) if name in OURS else gin(graph, keep=name == GINS[1])
    for _ in sys.stdin:
        seconds = []
        for task in tasks:
            started = time.perf_counter()
            task()
            seconds.append(time.perf_counter() - started)
        print(*seconds, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph")
    parser.add_argument("--models", nargs="+", choices=OURS, default=OURS)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options, here = parser.parse_args(), Path(__file__).parents[1]
    if options.serve:
        return serve(options.graph, options.serve)
    roots = [here, options.beside] if options.beside else [here]
    wanted = [*((name, here) for name in GINS), *((name, root) for name in options.models for root in roots)]
    processes = {
        (name, root): subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", __file__, options.graph, "--serve", name],
            env=os.environ | {"PYTHONPATH": str(root)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name, root in wanted
    }
    times = {key: [] for key in processes}
    for _ in range(WARMUP + options.repeats):
        for key, process in processes.items():
            print(file=process.stdin, flush=True)
            times[key].append([float(word) for word in process.stdout.readline().split()])
    for process in processes.values():
        process.communicate()
    medians = {key: list(map(statistics.median, zip(*taken[WARMUP:], strict=True))) for key, taken in times.items()}
    print(f"{hardware()}; median of {options.repeats}. A ratio is of training / of training and scoring.")
    print_header("model", "training (ms)", "scoring (ms)", *(f"÷ {name}" for name in GINS), "÷ the other checkout")
    for (name, root), own in medians.items():
        others = [medians.get(key) for key in (*((peer, here) for peer in GINS), (name, options.beside))]
        ratios = [f"{own[0] / other[0]:.2f} / {sum(own) / sum(other):.2f}" if other else "" for other in others]
        print_row([name + ", the other" * (root != here), *(f"{1000 * seconds:,.0f}" for seconds in own), *ratios])


if __name__ == "__main__":
    main()
