"""Every model's training step and inference, in microseconds, beside PyG's nearest model.

python -m benchmarks.models [--device cuda] [--nodes N] [--edges E] [--repeats R]

The graph is generated, by default with Penn94's numbers of nodes and edges. Its features are dense. PyG runs in
float32, with the faster of an `edge_index` and a CSR matrix. A model that fails gets its error, and the others go on.
"""

import argparse
import tempfile
import traceback
import warnings
from collections.abc import Callable

import torch

from benchmarks.harness import PENN94, hardware, median_seconds, print_header, print_row
from benchmarks.peers import Ours, Pyg
from dist_dignn.config import Plan, Request
from dist_dignn.errors import first_line
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.store import write_store
from dist_dignn.partition import Partition, ensure_partition
from dist_dignn.spellings import MODELS
from dist_dignn.storage import Location

FEATURES = 128
WIDTH = 64
SAME_MODEL = {"appnp": "APPNP", "gat": "GAT", "linkx": "LINKX", "mlp": "MLP", "sage": "GraphSAGE"}
"""Any other model stands beside the GCN."""
TWO_LAYERS = ("gat", "gcn", "kipf-gcn", "sage")
PRECISIONS = {"float32": "exact", "bfloat16": "bfloat16"}
ADJACENCIES = ("edge_index", "torch")
CALLS = ("step", "predict")


def time_model(model: str, partition: Partition, device: torch.device, repeats: int) -> list[str]:
    """The cells of its row, after its name."""
    settings = {"model": model, "hidden": WIDTH} | ({"layers": 2} if model in TWO_LAYERS else {})
    kind = SAME_MODEL.get(model, "GCN")
    runners: dict[str, Ours | Pyg] = {}
    for precision, matmul in PRECISIONS.items():
        runners[precision] = Ours(partition, Request.of(settings | {"matmul": matmul}), device)
    for adjacency in ADJACENCIES:
        runners[adjacency] = Pyg(partition, Plan(hidden=WIDTH), device, kind, "dense", adjacency)
    cells = [kind]
    for call in CALLS:
        tasks: dict[str, Callable[[], None]] = {name: getattr(runner, call) for name, runner in runners.items()}
        seconds = median_seconds(tasks, repeats, warmup=2)
        peer = min(seconds[adjacency] for adjacency in ADJACENCIES)
        cells += [f"{1e6 * taken:,.0f}" for taken in (seconds["float32"], seconds["bfloat16"], peer)]
        cells.append(f"{seconds['float32'] / peer:.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--nodes", type=int, default=PENN94[0])
    parser.add_argument("--edges", type=int, default=PENN94[1])
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    print(f"{hardware(options.device)}.")
    print(f"{options.nodes:,} nodes, {options.edges:,} edges, {FEATURES} features, width {WIDTH}.")
    print(f"Times are in µs, and each is the median of {options.repeats}. The ratios are those of float32.")
    columns = [f"{call}, {column}" for call in ("step", "inference") for column in (*PRECISIONS, "PyG", "÷ PyG")]
    print_header("model", "PyG's model", *columns)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        graph = generate(Recipe(nodes=options.nodes, edges=options.edges, features=FEATURES))
        folder = Location.of(scratch)
        partition = ensure_partition(write_store(graph, folder / "graph"), 1, folder / "cache")
        for model in MODELS:
            try:
                print_row([f"`{model}`", *time_model(model, partition, options.device, options.repeats)])
            except Exception as error:
                traceback.print_exc()
                print_row([f"`{model}`", f"failed: {first_line(error)}"])
                failed = True
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
