"""DIGNN beside PyG's GCN and APPNP, and its layer beside a direct version. It writes DIR/speed.png.

python -m benchmarks.speed DIR [GRAPH...] [--threads 1 2] [--device cuda] [--library torch-sparse]

`penn94-sized` is generated, with Penn94's numbers of nodes and edges and about as many one-hot features.
"""

import argparse
import itertools
import time
import warnings
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import PeakMemory, hardware, median_seconds, open_whole, preset_request, print_header, print_row
from benchmarks.peers import DirectLayer, Ours, Pyg
from dist_dignn.nn import ImplicitDiffusion

GRAPHS = ["amherst41", "cornell5", "squirrel", "penn94-sized"]
PEERS = list(itertools.product(["GCN", "APPNP"], ["dense", "sparse"]))


def preset(graph, width=None, **settings):
    settings |= {"train_tol": 1e-4}
    settings |= {"preset": "paper"} if graph == "penn94-sized" else {}
    return preset_request(graph.removesuffix("-sized"), settings | ({"hidden": width} if width else {}))


def compare_models(graph, options):
    """Prints a row for each model, and returns the seconds of a step on the most threads. All have `dignn`'s width."""
    partition, request, models, memory = open_whole(graph), preset(graph, options.width, mu=options.mu), {}, {}
    config = request.as_plan()
    walk = preset(graph, config.hidden, model="dignn-rw", mu=options.mu)
    makers = {"`dignn`": partial(Ours, partition, request), "`dignn-rw`": partial(Ours, partition, walk)}
    for kind, features in PEERS:
        makers[f"{kind}, {features}"] = partial(
            Pyg, partition, config, kind=kind, features=features, library=options.library
        )
    for name, make in makers.items():
        make(options.device).step()  # What loads or compiles once is no model's memory.
        with PeakMemory(options.device) as memory[name]:
            models[name] = make(options.device)
            models[name].step()
            models[name].step()
    times = {}
    for threads, call in itertools.product(options.threads, ["step", "predict"]):
        torch.set_num_threads(threads)
        tasks = {name: getattr(model, call) for name, model in models.items()}
        times[call, threads] = median_seconds(tasks, options.repeats, warmup=1)
    for name in ("`dignn`", "`dignn-rw`"):
        solves = models[name].model.diffusion.solves
        assert solves.forward.converged and solves.backward.converged
    for name in models:
        steps, predictions = ([times[call, threads] for threads in options.threads] for call in ("step", "predict"))
        cells = [" / ".join(f"{1000 * taken[name]:.0f}" for taken in each) for each in (steps, predictions)]
        for peer in (f"{kind}, {features}" for kind, features in PEERS):
            cells.append(" / ".join(f"{taken[name] / taken[peer]:.2f}" for taken in steps) if "`" in name else "")
        print_row([f"{graph}, {config.hidden}" if name == "`dignn`" else "", name, f"{memory[name].mib:,.0f}", *cells])
    return times["step", options.threads[-1]]


def compare_layers(graph, width, device):
    """Forward and backward, on the graph as the trainer holds it and as an ``edge_index``."""
    config = preset(graph, width).as_plan()
    held = Ours(open_whole(graph), preset(graph, width, encoder="mlp"), device).data.whole.graph
    edge_index = torch.stack([held.csr.columns.long(), held.csr.entry_rows()])
    x, probe = torch.randn(2, held.csr.rows, config.hidden, device=device)
    layer = ImplicitDiffusion(config.hidden, config.mu, tol=config.tol).to(device)

    def both_ways(module, edges):
        z = module(x.requires_grad_(), edges)
        return z.detach(), torch.autograd.grad(z, [x, *layer.parameters()], probe)[0]

    ours = median_seconds(
        {"held": partial(both_ways, layer, held), "edges": partial(both_ways, layer, edge_index)}, 3, 1
    )
    with PeakMemory(device) as small:
        found = both_ways(layer, held)
    with PeakMemory(device) as large:
        started = time.perf_counter()
        expected = both_ways(DirectLayer(layer, config.tol), edge_index)
        errors = [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]
        direct = time.perf_counter() - started
    assert max(errors) < 10 * config.tol, errors
    times = [
        f"{1000 * ours['held']:.0f}",
        f"{1000 * direct:,.0f}",
        *(f"{direct / taken:.0f}" for taken in ours.values()),
    ]
    print_row([graph, *times, f"{small.mib:.0f}", f"{large.mib:,.0f}", f"{small.mib / large.mib:.3f}"])


def plot(steps, threads, file):
    from matplotlib.figure import Figure

    figure = Figure((2.6 * len(steps) + 1, 2.4), layout="constrained")
    for axes, (graph, times) in zip(
        figure.subplots(1, len(steps), sharey=True, squeeze=False)[0], steps.items(), strict=True
    ):
        names, colors = [name.strip("`") for name in times], ["C0" if "`" in name else "0.7" for name in times]
        axes.bar_label(
            axes.barh(names, [1000 * taken for taken in times.values()], color=colors), fmt="%.0f", padding=2
        )
        axes.set(title=graph, xticks=[], ylim=(len(names) - 0.5, -0.5), xlim=(0, 1250 * max(times.values())))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"milliseconds a training step, on {threads} thread{'s' * (threads > 1)}", size="medium")
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", default=GRAPHS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--width", type=int, help="in place of the preset's")
    parser.add_argument("--mu", type=float, default=0.3, help="for the models; the layer alone has the preset's")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--library", choices=["torch", "torch-sparse"], default="torch", help="of the peers' adjacency")
    parser.add_argument("--no-layer", action="store_true", help="leave out the direct layer, which takes about 4 GiB")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    threads = " / ".join(map(str, options.threads))
    print(f"{hardware(options.device)}; {threads} threads; μ = {options.mu}; median of {options.repeats}")
    ratios = (f"÷ {kind}, {features}" for kind, features in PEERS)
    print_header("graph, width", "model", "memory (MiB)", "step (ms)", "inference (ms)", *ratios)
    steps = {graph: compare_models(graph, options) for graph in options.graphs}
    plot(steps, options.threads[-1], options.folder / "speed.png")
    if not options.no_layer:
        times = "ours (ms)", "direct (ms)", "speed-up", "with `edge_index`"
        print_header("graph", *times, "ours (MiB)", "direct (MiB)", "memory ratio")
        for graph in options.graphs:
            compare_layers(graph, options.width, options.device)


if __name__ == "__main__":
    main()
