"""Scoring within a request, and retraining from an earlier model.

python -m benchmarks.online gaps DIR DATA [GRAPH ...] [--nodes 200]    each new node beside `predict` on a new graph
python -m benchmarks.online speed DIR          a request beside that prediction, at Penn94's size and ten times it
python -m benchmarks.online http DIR           the smaller of those over HTTP
python -m benchmarks.online top-k RUN          one user's list, from Gowalla's run of benchmarks.lists
python -m benchmarks.online init DIR DATA [GRAPH ...] [--draws 3]      --init beside a fresh run

DATA is that of benchmarks.next_graph. The graphs and the runs are kept in DIR, and reused.
"""

import argparse
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import requests

import dist_dignn
from benchmarks import next_graph
from benchmarks.harness import PENN94, command, hardware, print_header, print_row
from benchmarks.next_graph import NEW_SHARE, Tables
from dist_dignn.graph.block import NodeBlock
from dist_dignn.graph.generate import Recipe, generate
from tests.support.fraud import bank

QUIET = {"experiment": "benchmarks", "quiet": True, "threads": 1}
REQUESTS = 200
GOWALLA_USERS = 29_858
Request = tuple[pd.DataFrame, pd.DataFrame]


def generated_bank(_: Path) -> Tables:
    transactions, accounts, _ = bank(4000)
    number = pd.Series(accounts.index, accounts.account)
    nodes = accounts.drop(columns=["account", "opened"]).rename(columns={"status": "label"})
    return Tables(nodes, np.stack([number[transactions[end]] for end in ("payer", "payee")], 1))


def generated(nodes: int, edges: int) -> Tables:
    block = NodeBlock.join(list(generate(Recipe(nodes=nodes, edges=edges, classes=2)).blocks))
    table = pd.DataFrame(block.features).add_prefix("f").assign(label=block.labels)
    ends = np.stack([block.neighbors, np.repeat(np.arange(nodes), block.degrees)], 1)
    return Tables(table, ends[ends[:, 0] < ends[:, 1]])


GRAPHS = next_graph.GRAPHS | {"bank": generated_bank}


class HeldOut:
    """A graph without some of its nodes. Each can be added alone, with its edges to the others and no label."""

    def __init__(self, tables: Tables, count: int, draw: int = 0) -> None:
        self.held = np.random.default_rng(draw).permutation(len(tables.nodes))[:count]
        is_held = np.isin(np.arange(len(tables.nodes)), self.held)
        nodes = tables.nodes.assign(label=tables.nodes["label"].mask(is_held)).rename_axis("id").reset_index()
        edges = pd.DataFrame(tables.edges, columns=["source", "target"])
        held_ends = is_held[tables.edges].sum(1)
        self._nodes, self._edges = nodes[~is_held], edges[held_ends == 0]
        self._new_nodes, self._new_edges = nodes[is_held], edges[held_ends == 1]

    def request(self, node: int) -> Request:
        return self._new_nodes.loc[[node]], self._new_edges[(self._new_edges == node).any(axis=1)]

    def bodies(self) -> list[dict]:
        """All requests, as JSON has them."""
        tables = (zip(("nodes", "edges"), self.request(node), strict=True) for node in self.held)
        return [{key: json.loads(rows.to_json(orient="records")) for key, rows in own} for own in tables]

    def imported(self, out: Path, *added: int) -> Path:
        nodes, edges = zip((self._nodes, self._edges), *map(self.request, added), strict=True)
        dist_dignn.import_graph(pd.concat(edges), pd.concat(nodes), label="label", out=out, quiet=True)
        return out

    def model(self, folder: Path, **settings: object) -> dist_dignn.Model:
        if not (folder / "run/result.json").exists():
            graph = folder / "graph" if (folder / "graph").exists() else self.imported(folder / "graph")
            dist_dignn.train(graph, out=folder / "run", resume=True, **QUIET, **settings)
        return dist_dignn.load(folder / "run")

    def full_prediction(self, model: dist_dignn.Model, node: int) -> tuple[np.ndarray, float]:
        """The node's probabilities, and the seconds that `predict` took, without the import."""
        with tempfile.TemporaryDirectory() as scratch:
            graph = self.imported(Path(scratch) / "graph", node)
            rows, seconds = timed(partial(model.predict, graph, threads=1))
        return probabilities(rows.to_pandas().query("id == @node")), seconds


def timed(call: Callable):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def probabilities(rows: pd.DataFrame) -> np.ndarray:
    return rows.filter(like="probability").to_numpy()[0]


def milliseconds(seconds: list[float]) -> list[str]:
    return [f"{1000 * value:.1f} ms" for value in np.quantile(seconds, [0.5, 0.99])]


def gaps(folder: Path, data: Path, names: list[str], count: int) -> None:
    print_header("graph", "within 0.01", "mean gap", "largest gap", "median request", "99th percentile", "`predict`")
    for name in names:
        graph = HeldOut(GRAPHS[name](data), REQUESTS)
        model = graph.model(folder / name)
        scorer = model.online(threads=1)
        found, taken, full = [], [], []
        for node in graph.held[:count]:
            if not (kept := folder / name / f"{node}.json").exists():
                expected, seconds = graph.full_prediction(model, node)
                kept.write_text(json.dumps([expected.tolist(), seconds]))
            expected, seconds = json.loads(kept.read_text())
            full.append(seconds)
            answer, seconds = timed(partial(scorer.predict, *graph.request(node)))
            taken.append(seconds)
            found.append(np.abs(probabilities(answer.to_pandas()) - expected).max())
        errors = f"{np.mean(np.less(found, 0.01)):.1%}", f"{np.mean(found):.5f}", f"{max(found):.4f}"
        print_row([name, *errors, *milliseconds(taken), f"{np.median(full):.1f} s"])


def speed(folder: Path) -> None:
    """One model serves both graphs, so that only their sizes differ."""
    print_header("nodes", "median request", "99th percentile", "`predict` in this process", "as a command")
    model = None
    for factor in (1, 10):
        graph = HeldOut(generated(*(factor * size for size in PENN94)), REQUESTS)
        model = model or graph.model(folder / "x1")
        if not (place := folder / f"x{factor}/graph").exists():
            graph.imported(place)
        scorer = model.online(place, threads=1)
        taken = [timed(partial(scorer.predict, **body))[1] for body in graph.bodies()]
        full = []
        if factor == 1:
            full.append(np.median([graph.full_prediction(model, node)[1] for node in graph.held[:3]]))
            with tempfile.TemporaryDirectory() as scratch:
                words = "--graph", graph.imported(Path(scratch) / "graph", graph.held[0]), "--threads", 1
                full.append(command("predict", folder / "x1/run", *words, "--out", f"{scratch}/p.parquet").seconds)
        ratios = (f"{seconds:.1f} s, {seconds / np.median(taken):.0f}×" for seconds in full)
        print_row([f"{factor * PENN94[0]:,}", *milliseconds(taken), *ratios])


def http(folder: Path) -> None:
    """Each client waits for its answer before it sends the next request."""
    graph = HeldOut(generated(*PENN94), REQUESTS)
    graph.model(folder / "x1")
    bodies = graph.bodies()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = "serve", folder / "x1/run", "--port", port, "--replicas", 2
    server = subprocess.Popen([sys.executable, "-m", "dist_dignn", *map(str, words)], stdout=subprocess.DEVNULL)

    def answered(route: str, body: dict | None = None) -> bool:
        with suppress(requests.ConnectionError):
            return requests.request("POST" if body else "GET", f"http://127.0.0.1:{port}/{route}", json=body).ok
        return False

    try:
        while server.poll() is None and not answered("health"):
            time.sleep(1)
        print_header("clients", "answered", "median", "99th percentile", "requests a second")
        for clients in (1, 1, 2, 4):  # The first round warms the replicas up.
            with ThreadPoolExecutor(clients) as pool:
                calls = [partial(answered, "predict", body) for body in bodies * 2]
                results, seconds = timed(lambda calls=calls, pool=pool: list(pool.map(timed, calls)))
            good, taken = zip(*results, strict=True)
            print_row([clients, f"{sum(good)} of {len(good)}", *milliseconds(taken), f"{len(good) / seconds:.0f}"])
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def top_k(run: Path) -> None:
    model = dist_dignn.load(run)
    scorer = model.online(threads=1)
    scorer.top_k([0], 20)
    users = np.random.default_rng(0).permutation(GOWALLA_USERS)[:REQUESTS].tolist()
    calls = [timed(partial(model.predict, nodes=[user], top_k=20, threads=1)) for user in users[:3]]
    answers = [timed(partial(scorer.top_k, [user], 20)) for user in users]
    same = all(a["target"].equals(b["target"]) for (a, _), (b, _) in zip(calls, answers, strict=False))
    full, taken = np.median([seconds for _, seconds in calls]), [seconds for _, seconds in answers]
    print_header("`predict`", "median request", "99th percentile", "ratio", "the same lists")
    print_row([f"{full:.1f} s", *milliseconds(taken), f"{full / np.median(taken):.0f}×", same])


def warm_and_fresh(tables: Tables, earlier: Path, draw: int, scratch: Path) -> list[float]:
    """The fresh run gets the split that --init has made, so both are validated on the same nodes."""
    HeldOut(tables, round(NEW_SHARE * len(tables.nodes)), draw).model(earlier)
    if not draw:  # Neither of the timed runs should pay for this process's imports.
        dist_dignn.train("demo", out=scratch / "first", epochs=1, **QUIET)
    whole = HeldOut(tables, 0).imported(scratch / "whole")
    warm, short = timed(partial(dist_dignn.train, whole, init=earlier / "run", out=scratch / "warm", **QUIET))
    split = dist_dignn.load(warm.out).predict().to_pandas().set_index("id")["split"]
    nodes = tables.nodes.assign(split=split.astype(object)).rename_axis("id").reset_index()
    edges = pd.DataFrame(tables.edges, columns=["source", "target"])
    dist_dignn.import_graph(edges, nodes, label="label", split="split", out=scratch / "split", quiet=True)
    fresh, long = timed(partial(dist_dignn.train, scratch / "split", out=scratch / "fresh", **QUIET))
    return [*(100 * score for score in (fresh.val, warm.val, fresh.test, warm.test)), long, short]


def init(folder: Path, data: Path, names: list[str], draws: int) -> None:
    print_header("graph", "val, fresh", "val, --init", "test, fresh", "test, --init", "fresh (s)", "--init (s)")
    for name in names:
        rows = []
        for draw in range(draws):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(warm_and_fresh(GRAPHS[name](data), folder / f"{name}-{draw}", draw, Path(scratch)))
        print_row([name, *(f"{value:.2f}" for value in np.mean(rows, 0))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("gaps", "speed", "http", "top-k", "init"))
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("graphs", nargs="*", metavar="GRAPH")
    parser.add_argument("--nodes", type=int, default=REQUESTS)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    if options.benchmark == "gaps":
        gaps(options.folder, options.data, options.graphs or list(GRAPHS), options.nodes)
    elif options.benchmark == "init":
        init(options.folder, options.data, options.graphs or ["amherst41", "pasadena"], options.draws)
    else:
        {"speed": speed, "http": http, "top-k": top_k}[options.benchmark](options.folder)


if __name__ == "__main__":
    main()
