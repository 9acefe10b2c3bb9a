"""What a training step would queue on a GPU. It is counted on the tests' stand-in device, so nothing is timed.

python -m benchmarks.launches penn94             the operations in a step of Penn94's preset, on a graph of its size
python -m benchmarks.launches roads [--nodes N]  the sweeps and operations in a step of `dignn-deep` on a road graph
"""

import argparse
import tempfile
from collections import Counter

from benchmarks.harness import open_whole, preset_request, print_header, print_row
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.job import Job
from dist_dignn.partition import Partition, ensure_partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import Location, cache_root
from tests.support.launches import StepCost, step_cost
from tests.support.roads import road_data


def measure(partition: Partition, data_set: str | None, *, on_device: bool, **settings: object) -> StepCost:
    config = make_plan(preset_request(data_set, {"eval_every": 10, **settings}), partition.info.graph)
    return step_cost(Group(), Job(config, partition, cache_root()), on_device)


def penn94() -> None:
    operations = measure(open_whole("penn94-sized"), "penn94", on_device=True, model="dignn").operations
    print_header("operation", "in a step")
    for row in Counter(operations).most_common():
        print_row(row)
    print_row(["Triton's launches", sum(name.startswith("triton") for name in operations)])
    print_row(["all", len(operations)])


def roads(nodes: int) -> None:
    """Label propagation is left out, since it is solved before the first step."""
    solvers = {
        "the CPU": (False, "auto"),
        "the device": (True, "auto"),
        "the device, by Chebyshev's iteration": (True, "chebyshev"),
    }
    print_header("", "sweeps", "÷ the CPU's", "operations")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Location.of(scratch)
        partition = ensure_partition(open_graph(road_data(nodes), folder), 1, folder)
        sweeps = []
        for name, (on_device, solver) in solvers.items():
            cost = measure(
                partition, None, on_device=on_device, model="dignn-deep", solver=solver, label_propagation=False
            )
            sweeps.append(cost.sweeps)
            operations = f"{len(cost.operations):,}" if on_device else ""
            print_row([name, f"{cost.sweeps:,.0f}", f"{cost.sweeps / sweeps[0]:.2f}", operations])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["penn94", "roads"])
    parser.add_argument("--nodes", type=int, default=30_000, help="of the road-like graph")
    options = parser.parse_args()
    if options.part == "penn94":
        penn94()
    else:
        roads(options.nodes)


if __name__ == "__main__":
    main()
