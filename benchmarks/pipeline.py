"""From Parquet to predictions on a generated graph, and how import and partitioning grow.

python -m benchmarks.pipeline whole DIR       20 million nodes and 500 million edges; a finished step is not run again
python -m benchmarks.pipeline links DIR       3 million nodes and 71 million edges, with --task link
python -m benchmarks.pipeline import DIR      400,000 nodes of 64 numbers, and ten times as many
python -m benchmarks.pipeline partition DIR   2 and 32 parts, and the cut beside METIS's
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.dataset
import pyarrow.parquet
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import hardware, print_header, print_row
from tests.support.large_tables import SPLITS, draw_edges, write_tables

LOOK_S = 0.05
LINK_NODES = 3_000_000
LINK_FILES = 17


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    private_gib: float
    """The most that all of the command's processes held at once, with Ray's object store and without mapped files."""
    disk_gb: float
    """The most by which the disk's use rose."""

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.cpu_seconds:.1f}", f"{self.private_gib:.2f}", f"{self.disk_gb:.1f}"]


def _kib(file: str, field: str) -> int:
    return int(Path(file).read_text().partition(f"\n{field}:")[2].split()[0])


def measured(folder: Path, *arguments: object) -> Usage:
    """Shared memory and disk are those of the machine, so nothing else should write to them meanwhile."""
    started, disk, shared = time.perf_counter(), shutil.disk_usage(folder).used, _kib("/proc/meminfo", "Shmem")
    process = psutil.Popen([sys.executable, "-m", "dist_dignn", *map(str, arguments)], stdout=sys.stderr)
    cpu, private, written = {}, 0, 0
    while process.poll() is None:
        held = _kib("/proc/meminfo", "Shmem") - shared
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error, OSError, IndexError):
                    held += _kib(f"/proc/{member.pid}/status", "RssAnon")
                    cpu[member.pid] = sum(member.cpu_times()[:2])
        private, written = max(private, held), max(written, shutil.disk_usage(folder).used - disk)
        time.sleep(min(LOOK_S + (time.perf_counter() - started) / 400, 0.5))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return Usage(time.perf_counter() - started, sum(cpu.values()), private / 2**20, written / 1e9)


def importing(tables: Path, graph: Path, *more: object) -> tuple[object, ...]:
    files = "--edges", tables / "edges", "--nodes", tables / "nodes"
    return "import", *files, "--split", "split", "--out", graph, "--overwrite", *more


def features_alone(nodes: Path) -> float:
    """Logistic regression, which is the best rule for the generator's features."""
    table = pyarrow.dataset.dataset(nodes)
    train, test = (table.to_table(filter=pyarrow.dataset.field("split") == name) for name in ("train", "test"))
    x = [np.column_stack(some.drop_columns(["id", "label", "split"]).columns) for some in (train, test)]
    return LogisticRegression().fit(x[0], train["label"]).score(x[1], test["label"])


def size_gb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e9


def whole(folder: Path, options: argparse.Namespace) -> None:
    tables, graph, run = folder / "tables", folder / "graph", folder / "run"
    write_tables(tables, options.nodes, options.edges)
    training = "--config", Path(__file__).parent.parent / "jobs/large.yaml", "--workers", 2, "--gpus", 0
    steps = {
        "import": importing(tables, graph, "--workers", options.import_workers),
        "partition": ("partition", graph, "--parts", 2),
        "train": ("train", graph, *training, "--epochs", 1, "--out", run, "--resume"),
        "predict": ("predict", run, "--workers", 2, "--out", f"{folder}/predictions/"),
    }
    print(f"The tables take {size_gb(tables):.1f} GB.")
    print_header("step", "seconds", "CPU seconds", "private memory (GiB)", "more disk (GB)", "disk before (GB)")
    for name, arguments in steps.items():
        if not (file := folder / f"{name}.json").exists():
            file.write_text(json.dumps([size_gb(folder), measured(folder, *arguments)]))
        before, usage = json.loads(file.read_text())
        print_row([name, *Usage(*usage).cells(), f"{before:.1f}"])
    score = json.loads((run / "result.json").read_text())["test"]
    print(f"\nTest accuracy {score:.1%}; from the features alone {features_alone(tables / 'nodes'):.1%}")


def links(folder: Path, options: argparse.Namespace) -> None:
    """Three edges in a thousand are examples, and the others only pass messages."""
    (folder / "edges").mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(LINK_FILES):
        sources, targets = draw_edges(random, LINK_NODES, 2**22)
        roles = random.integers(1000, size=len(sources))
        split = pyarrow.DictionaryArray.from_arrays(pyarrow.array(roles, mask=roles >= len(SPLITS)), SPLITS)
        table = pyarrow.table({"source": sources, "target": targets, "split": split})
        pyarrow.parquet.write_table(table, folder / f"edges/part-{number:05}.parquet")
    graph, run = folder / "graph", folder / "run"
    training = "--task", "link", "--workers", 2, "--gpus", 0, "--epochs", 2, "--set", "signatures=16"
    print_header("step", "seconds", "CPU seconds", "private memory (GiB)", "more disk (GB)")
    for arguments in (
        ("import", "--edges", folder / "edges", "--edge-split", "split", "--out", graph, "--overwrite"),
        ("partition", graph, "--parts", 2),
        ("train", graph, *training, "--out", run, "--resume"),
    ):
        print_row([arguments[0], *measured(folder, *arguments).cells()])
    scores = json.loads((run / "result.json").read_text())["scores"]
    print(f"\nTest ROC-AUC {scores['model']['roc_auc']:.2%}; Adamic-Adar {scores['adamic_adar']['roc_auc']:.2%}")


def import_growth(folder: Path, options: argparse.Namespace) -> None:
    print_header("ids", "nodes", "edges", "seconds", "CPU seconds", "private memory (GiB)", "more disk (GB)")
    for ids in options.ids:
        usages = []
        for nodes in (400_000, 4_000_000):
            tables = folder / f"{ids}-{nodes}"
            write_tables(tables, nodes, 10 * nodes, features=64, labelled=1, text_ids=ids == "text")
            usages.append(measured(folder, *importing(tables, folder / "graph")))
            shutil.rmtree(folder / "graph")
            print_row([ids, f"{nodes:,}", f"{10 * nodes:,}", *usages[-1].cells()])
        print_row([ids, "ratio", "", *(f"{large / small:.2f}" for small, large in zip(*usages, strict=True))])


def partition_growth(folder: Path, options: argparse.Namespace) -> None:
    print_header("nodes", "edges", "partitioner", "parts", "CPU seconds", "cut", "largest part ÷ mean")
    for nodes, methods in ((400_000, ("metis", "streaming")), (2_000_000, ("streaming",))):
        graph = folder / f"generated-{nodes}"
        if not graph.exists():
            measured(folder, "generate", "--nodes", nodes, "--edges", 25 * nodes, "--out", graph)
        for method, parts in ((method, parts) for method in methods for parts in (2, 32)):
            shutil.rmtree(graph / "partitions", ignore_errors=True)
            usage = measured(folder, "partition", graph, "--parts", parts, "--partitioner", method)
            shards = json.loads(next(graph.glob("partitions/*/partition.json")).read_text())["shards"]
            entries = [shard["entries"] for shard in shards]
            cut = sum(shard["cut_entries"] for shard in shards) / sum(entries)
            figures = f"{usage.cpu_seconds:.1f}", f"{cut:.1%}", f"{max(entries) / np.mean(entries):.2f}"
            print_row([f"{nodes:,}", f"{25 * nodes:,}", method, parts, *figures])


def main() -> None:
    benchmarks = {"whole": whole, "links": links, "import": import_growth, "partition": partition_growth}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--nodes", type=int, default=20_000_000, help="for `whole`")
    parser.add_argument("--edges", type=int, default=500_000_000, help="for `whole`")
    parser.add_argument("--import-workers", type=int, default=1, help="for `whole`")
    parser.add_argument("--ids", nargs="+", default=["integers", "text"], help="for `import`")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(hardware())
    benchmarks[options.benchmark](options.folder, options)


if __name__ == "__main__":
    main()
