"""Two one-thread workers in two network namespaces, joined by a shaped link, with each kind of exchange or each layout.

python -m benchmarks.link [GRAPH] [--rate 1gbit] [--epochs 40] [--layouts]

It needs Linux, root, and iproute2.
"""

import argparse
import ctypes
import multiprocessing
import os
import subprocess
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist

from benchmarks.harness import PAPERS_MODEL, hardware, preset_request, print_header, print_row
from dist_dignn.allocation import reuse_blocks
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import data_set_name, open_graph
from dist_dignn.job import Job
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import Location, cache_root
from tests.support.network import CLONE_NEWNET
from tests.support.workers import run_job

EXCHANGES = {name: {"exchange": name, "layout": "rows"} for name in ("plain", "overlap", "16bit", "8bit")}
LAYOUTS = {name: {"layout": name, "mu": 0.1} for name in ("rows", "channels")}


def worker(rank, partition, options, folder, meeting):
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        meeting.abort()
        raise SystemExit("Cannot make a network namespace. Run this as root.")
    meeting.wait()  # Both namespaces exist.
    meeting.wait()  # So does the wire.
    wire = os.environ["GLOO_SOCKET_IFNAME"] = f"wire{rank}"
    for line in (
        f"ip address add 10.213.1.{rank + 1}/24 dev {wire}",
        f"ip link set {wire} up",
        "ip link set lo up",
        f"tc qdisc add dev {wire} root tbf rate {options.rate} burst 128kb latency 100ms",
    ):
        subprocess.run(line.split(), check=True)
    meeting.wait()
    reuse_blocks(beside_halos=True)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", timedelta(seconds=120), 2, rank)
    plain = None
    for name, own in (LAYOUTS if options.layouts else EXCHANGES).items():
        settings = (PAPERS_MODEL if options.graph == "cornell5" else {}) | own | {"epochs": options.epochs}
        config = preset_request(data_set_name(options.graph), settings)
        job = Job(make_plan(config, partition.info.graph), partition, Location.of(folder) / name)
        result = run_job(Group(dist.group.WORLD), job)
        plain = plain or result
        sent, step = result.halo_bytes_per_step, result.seconds_per_step
        ratios = f"{sent / plain.halo_bytes_per_step:.2f}", f"{1000 * step:.0f}", f"{plain.seconds_per_step / step:.2f}"
        if rank == 0:
            print_row(
                [f"`{name}`", f"{sent / 1e6:.1f}", *ratios, f"{100 * result.val:.2f}", f"{100 * result.test:.2f}"]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", nargs="?", default="cornell5")
    parser.add_argument("--rate", default="1gbit")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--layouts", action="store_true", help="compare those, at μ = 0.1")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    partition, meeting = (
        ensure_partition(open_graph(options.graph, cache_root()), 2, cache_root()),
        context.Barrier(3, timeout=120),
    )
    print(f"{hardware()}; {options.graph}, {options.rate}")
    print_header("", "MB a step", "÷ the first", "step (ms)", "speed-up", "val (%)", "test (%)")
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            context.Process(target=worker, args=(k, partition, options, folder, meeting), daemon=True) for k in (0, 1)
        ]
        for process in workers:
            process.start()
        meeting.wait()
        wire = f"ip link add wire0 netns {workers[0].pid} type veth peer wire1 netns {workers[1].pid}"
        subprocess.run(wire.split(), check=True)
        meeting.wait()
        meeting.wait()
        for process in workers:
            process.join()
    raise SystemExit(max(abs(process.exitcode) for process in workers))


if __name__ == "__main__":
    main()
