"""Graphs that come in as tables.

python -m benchmarks.own_graph twitch FOLDER     Twitch DE beside PyG's GCN; FOLDER holds the musae_DE_* files
python -m benchmarks.own_graph cora              Cora as shuffled tables with string ids, beside the named data set
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch_geometric.nn import GCN

import dist_dignn
from benchmarks.harness import command, hardware, print_header, print_row, whole
from dist_dignn.graph.block import ROLE_NAMES, TEST, TRAIN, VAL, NodeBlock

QUIET = {"experiment": "benchmarks", "quiet": True, "boosting": False}


def gcn_roc_auc(block: NodeBlock, split: int, seed: int) -> float:
    """Two layers with the usual settings, tested at the epoch of the best validation ROC-AUC."""
    torch.manual_seed(seed)
    x, y = torch.from_numpy(scipy.sparse.csr_array(block.features).toarray()), torch.tensor(block.labels).long()
    edges = torch.from_numpy(np.stack([block.neighbors, np.repeat(np.arange(len(block)), block.degrees)]))
    train, val, test = (torch.from_numpy(block.roles[:, split] == role) for role in (TRAIN, VAL, TEST))
    model = GCN(x.shape[1], 64, 2, 2, dropout=0.5, cached=True)
    optimizer, scores = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4), []
    while len(scores) < 300 and len(scores) - max(range(len(scores)), key=scores.__getitem__, default=0) < 50:
        optimizer.zero_grad()
        F.cross_entropy(model.train()(x, edges)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            chance = model.eval()(x, edges).softmax(1)[:, 1]
        scores.append(tuple(roc_auc_score(y[nodes], chance[nodes]) for nodes in (val, test)))
    return max(scores)[1]


def twitch(folder: Path, scratch: Path, repeats: int) -> None:
    edges, nodes, features = (folder / f"musae_DE_{name}" for name in ("edges.csv", "target.csv", "features.json"))
    labels = pd.read_csv(nodes).set_index("new_id")["mature"]
    print_header("import --seed", "the run's accuracy", "from p.csv", "ROC-AUC from p.csv", "GCN's ROC-AUC")
    for seed in range(repeats):
        graph, run, file = (scratch / f"{seed}{name}" for name in ("G", "R", "p.csv"))
        files = "--edges", edges, "--nodes", nodes, "--features", features
        command("import", *files, "--id", "new_id", "--label", "mature", "--seed", seed, "--out", graph)
        result = dist_dignn.train(graph, out=run, **QUIET)
        command("predict", run, "--out", file)
        tested = pd.read_csv(file).query("split == 'test'")
        true = labels[tested["id"]].to_numpy()
        scores = result.test, (tested["prediction"] == true).mean(), roc_auc_score(true, tested["probability_True"])
        print_row([seed, *(f"{100 * score:.2f}" for score in (*scores, gcn_roc_auc(whole(graph), 0, seed)))])


def cora(scratch: Path, splits: int) -> None:
    block, rng = whole("cora"), np.random.default_rng(0)
    ids = np.array([f"paper-{number:x}" for number in rng.choice(2**32, len(block), replace=False)])
    nodes = {"paper": ids, "topic": [f"topic {label}" for label in block.labels]}
    nodes |= {f"split{k}": [ROLE_NAMES.get(role) for role in block.roles[:, k]] for k in range(splits)}
    nodes |= {
        f"word{k}": column for k, column in enumerate(scipy.sparse.csr_array(block.features).toarray().T.astype(int))
    }
    edges = {"citing": ids[block.neighbors], "cited": np.repeat(ids, block.degrees)}
    for name, table in (("nodes", nodes), ("edges", edges)):
        pd.DataFrame(table).sample(frac=1, random_state=0).to_csv(scratch / f"{name}.csv", index=False)
    columns = "--id", "paper", "--label", "topic", *(f"--split=split{k}" for k in range(splits))
    command(
        "import", "--edges", scratch / "edges.csv", "--nodes", scratch / "nodes.csv", *columns, "--out", scratch / "G"
    )
    print_header("settings", "named (test %)", "imported (test %)")
    for settings in ({"preset": "none"}, {"preset": "cora"}):
        results = [dist_dignn.train(graph, splits=splits, **settings, **QUIET) for graph in ("cora", scratch / "G")]
        print_row(
            [f"preset={settings['preset']}", *(f"{100 * r['test']:.1f} ± {100 * r['test_std']:.1f}" for r in results)]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("twitch", "cora"))
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        if options.benchmark == "twitch":
            twitch(Path(*options.paths), Path(scratch), options.splits)
        else:
            cora(Path(scratch), options.splits)


if __name__ == "__main__":
    main()
