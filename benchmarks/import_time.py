"""Time and memory of `import`, and how they grow.

python -m benchmarks.import_time text FILE    a gzipped, tab-separated edge list of integers, and ten copies of it
python -m benchmarks.import_time parquet      folders of 2 and 20 million edges with string ids
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import Cost, command, hardware, median_seconds, print_header, print_row

EDGES_A_FILE, EDGES_A_NODE = 10**6, 10


def compare(tables: dict[str, Path], scratch: Path) -> list[Cost]:
    costs = []
    print_header("table", "seconds", "peak memory (MiB)")
    for name, table in tables.items():
        runs = []
        for _ in range(3):
            runs.append(command("import", "--edges", table, "--out", scratch / "graph"))
            shutil.rmtree(scratch / "graph")
        costs.append(Cost(statistics.median(run.seconds for run in runs), max(run.mib for run in runs)))
        print_row([name, f"{costs[-1].seconds:.2f}", f"{costs[-1].mib:.0f}"])
    print_row(["ratio", f"{costs[1].seconds / costs[0].seconds:.1f}", f"{costs[1].mib / costs[0].mib:.1f}"])
    return costs


def text(file: Path, scratch: Path) -> None:
    def read() -> pa.Table:
        return pyarrow.csv.read_csv(
            file, pyarrow.csv.ReadOptions(column_names=["a", "b"]), pyarrow.csv.ParseOptions(delimiter="\t")
        )

    plain, table = median_seconds({"read": read}, 5)["read"], read()
    nodes = 1 + max(pc.max(column).as_py() for column in table.columns)
    # Each copy has nodes of its own, so the graph grows with the table.
    longer = pa.concat_tables(pa.table({name: pc.add(table[name], k * nodes) for name in "ab"}) for k in range(10))
    with pa.output_stream(scratch / "longer.csv.gz") as sink:
        pyarrow.csv.write_csv(longer, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"))
    costs = compare({f"{len(table):,} rows": file, f"{len(longer):,} rows": scratch / "longer.csv.gz"}, scratch)
    print(f"\npyarrow alone reads the first in {plain:.2f} s; 5× that plus 3 s is {5 * plain + 3:.2f} s, ", end="")
    print(f"and import takes {costs[0].seconds / (5 * plain + 3):.2f} of that.")


def parquet(scratch: Path) -> None:
    rng, folders = np.random.default_rng(0), {}
    for edges in (2 * 10**6, 20 * 10**6):
        ids = pa.array([f"user-{number:012x}" for number in rng.integers(2**48, size=edges // EDGES_A_NODE).tolist()])
        folder = folders[f"{edges:,} edges, {len(ids):,} nodes"] = scratch / str(edges)
        folder.mkdir()
        for part in range(edges // EDGES_A_FILE):
            ends = {name: ids.take(rng.integers(len(ids), size=EDGES_A_FILE)) for name in ("src", "dst")}
            pyarrow.parquet.write_table(pa.table(ends), folder / f"part-{part:05}.parquet")
    compare(folders, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("text", "parquet"))
    parser.add_argument("file", nargs="?", type=Path)
    options = parser.parse_args()
    if options.benchmark == "text" and options.file is None:
        parser.error("text needs FILE")
    print(hardware())
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        text(options.file, Path(scratch)) if options.benchmark == "text" else parquet(Path(scratch))


if __name__ == "__main__":
    main()
