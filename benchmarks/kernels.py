"""Each CPU kernel beside the libraries and the memory's bandwidth, and the instructions that the sweep compiles to.

python -m benchmarks.kernels [GRAPH...] [--width 64]

torch-sparse takes part where it is installed: `make test-sparse` leaves such a Python in .sparse/bin.
"""

import argparse
import re
import warnings
from collections import Counter
from importlib.util import find_spec

import numba
import torch

from benchmarks.harness import hardware, median_seconds, open_whole, print_header, print_row
from dist_dignn.kernels import Csr, numba_backend, numba_loops, simd

THREADS = 1, 2


def tasks_on(csr, width):
    """For each, the call, and how many rows of neighbors it gathers for an entry."""
    (p, q), weight, scale = torch.randn(2, csr.rows, width), torch.rand(csr.entries), torch.rand(csr.rows)
    out, measures, ours = torch.zeros_like(p), torch.zeros(2, csr.half[0].entries), numba_backend
    matrix = torch.sparse_csr_tensor(csr.offsets.int(), csr.columns, weight, (csr.rows, csr.rows))
    wide = torch.sparse_csr_tensor(csr.offsets, csr.columns.long(), weight, matrix.shape)
    tasks = {
        "`sweep`": (lambda: ours.relax(csr, weight, p, q, scale, 1.1, out), 1),
        "`aggregate`": (lambda: ours.aggregate(csr, weight, p), 1),
        "`torch.sparse` SpMM": (lambda: matrix @ p, 1),
        "`torch.sparse` SpMM, `reduce`": (lambda: torch.sparse.mm(wide, p, "sum"), 1),
    }
    if find_spec("torch_sparse"):
        from torch_sparse import SparseTensor

        theirs = SparseTensor.from_torch_sparse_csr_tensor(wide)
        tasks["torch-sparse SpMM"] = (lambda: theirs @ p, 1)
    return tasks | {
        "`measure_edges`: two SDDMM": (lambda: ours.measure_edges(csr.half[0], p, q, measures), 1),
        "`weight_gradients`: one SDDMM": (lambda: ours.weight_gradients(csr.half[0], p, q, True), 1),
        "`torch.sparse` SDDMM": (lambda: torch.sparse.sampled_addmm(wide, p, q.T), 1),
        "`score_gradients`: two SpMM": (lambda: ours.score_gradients(csr, weight, weight, p, q), 2),
    }


def on_each(tasks, repeats):
    """The seconds of each task on each number of threads. These take turns too."""

    def on(threads, task):
        return lambda: (torch.set_num_threads(threads), task())

    return median_seconds({(name, n): on(n, task) for name, task in tasks.items() for n in THREADS}, repeats, 2)


def sweep_instructions():
    """A cached kernel keeps no listing, so its inner loop is compiled again."""
    tiles = simd.as_tiles(torch.zeros(1, 64).numpy())

    @numba.njit(fastmath=set(simd.FAST_MATH))
    def row(offsets, columns, weight, x):
        simd.store(x, 0, 0, numba_loops._weighted_sum(numba_loops.between(offsets, 0, 1), columns, weight, x, 0, None))

    row(torch.zeros(2).long().numpy(), torch.zeros(1).int().numpy(), torch.zeros(1).numpy(), tiles)
    found = re.findall(r"\t(prefetch|prfm|vfmadd|fmla)\w*\t(?:.*%([xyz]mm))?", row.inspect_asm(row.signatures[0]))
    return ", ".join(f"{count} {name} {registers}".strip() for (name, registers), count in Counter(found).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", default=["cornell5", "penn94-sized"])
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    large = torch.ones(2**27)
    reading = on_each({"sum": large.sum}, 5)
    print(f"{hardware()}; width {options.width}; the sweep's loop has {sweep_instructions()}")
    print("Reading memory:", " / ".join(f"{large.nbytes / reading['sum', n] / 1e9:.0f}" for n in THREADS), "GB/s")
    print_header("graph", "kernel", "ms on 1 / 2 threads", "gain of the second", "GB/s gathered")
    for graph in options.graphs:
        partition = open_whole(graph)
        if not partition.info.graph.symmetric:
            raise SystemExit(f"{graph} is directed, and some of these kernels need an undirected graph.")
        block = partition.load(0).block
        csr = Csr(torch.tensor(block.offsets), torch.tensor(block.neighbors), len(block))
        tasks = tasks_on(csr, options.width)
        seconds = on_each({name: task for name, (task, _) in tasks.items()}, options.repeats)
        for number, (name, (_, rows)) in enumerate(tasks.items()):
            one, two = (seconds[name, threads] for threads in THREADS)
            gathered = rows * csr.entries * options.width * 4 / 1e9
            times, rates = f"{1000 * one:.1f} / {1000 * two:.1f}", f"{gathered / one:.0f} / {gathered / two:.0f}"
            print_row(["" if number else graph, name, times, f"{one / two:.2f}", rates])


if __name__ == "__main__":
    main()
