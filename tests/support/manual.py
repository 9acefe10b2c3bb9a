"""Running the manual's examples, page by page, on small graphs and for few epochs."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.nn import SAGEConv

import dist_dignn
from dist_dignn.nn import ImplicitDiffusion
from tests.support.edges import payments, purchases
from tests.support.fraud import bank
from tests.support.graphs import small_data
from tests.support.large_tables import write_tables
from tests.support.processes import REPOSITORY
from tests.support.shop import shop
from tests.support.tables import customers, importer

PAGES = {page.name: page.read_text() for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
SMALLER = {
    r"\b(cora|cornell5|amherst41|GRAPH|demo)\b(?<!preset=cornell5)": "G",
    r"preset=paper": "preset=cora",
    r"(--model my_module.*)DIR": r"\1Own",
    r"\bDIR\b": "R",
    r" \[[^]]*\](\.\.\.)?(?= \[|$)": "",
    r"--(nodes|edges) \d{6,}": r"--\1 400",
    r"/scratch/me/": "",
    r"jobs/large.yaml": str(REPOSITORY / "jobs/large.yaml"),
    r"trials[= ]\d+": lambda found: found[0][:7] + "2",
    r"tune\(data, ": "tune(data, epochs=2, gpus=0, ",
    r"epochs=100": "epochs=2",
}
NOT_RUN = re.compile(r"s3://|dist-dignn (ui|serve)|=examples\.")
"""Object stores, ``ui``, ``serve`` and the files in ``examples/`` have tests of their own."""


def examples(text):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        lines = re.findall(r"^dist-dignn .*", block.replace("\\\n", ""), re.MULTILINE)
        is_whole = language == "python" or (language == "yaml" and re.match(r"# \w+\.yaml\n", block))
        yield from [block] if is_whole else (line for line in lines if not NOT_RUN.search(line))


def write_files():
    (edges, nodes), (transactions, accounts, _), (bought, items) = (
        customers(60),
        bank(200, share=0.08),
        purchases(30, 40),
    )
    nodes, paid = nodes.rename(columns={"id": "customer", "label": "churned"}), payments(40)
    paid[0]["fraud"] = paid[0].index % 3 == 0
    twitch = pd.DataFrame({"new_id": range(40), "mature": np.arange(40) % 2 == 0})
    tables = {"edges": edges, "nodes": nodes, "june-edges": edges[5:], "june-nodes": nodes, "items": items}
    tables |= {"transactions": transactions, "accounts": accounts, "purchases": bought, "candidates": bought[:5]}
    tables |= {"payments": paid[0], "new-payments": paid[0][:5], "newcomers": bought.user[:1]}
    tables |= {f"shop-{name}": rows for name, rows in shop(40).items()}
    tables["users"] = pd.DataFrame({"user": range(30), "churned": ["yes", "no", None] * 10})
    tables |= {"musae_DE_edges": paid[0][["source", "target"]], "musae_DE_target": twitch}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("musae_DE_features.json").write_text(str({str(k): [k % 7] for k in range(40)}).replace("'", '"'))
    imported = importer(Path.cwd())
    for name in ("G", "next-month"):
        shutil.move(imported(edges[len(name) :], nodes, id="customer", label="churned").path, name)
    shutil.move(imported(bought, items, id="item", bipartite=True).path, "June")
    return paid[1]


def run_examples(page, with_ray, cli, tmp_path, monkeypatch):
    """Without Ray, every run has one worker, and sweeps are left out."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "my_module", module := type(sys)("my_module"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    numbered_accounts, data, names = write_files(), small_data(), vars(module)
    if page == "links.md":
        numbered_accounts.to_csv("accounts.csv", index=False)
    if page == "scale.md":
        write_tables(tmp_path, 200, 1000, labelled=1)
    names |= {"torch": torch, "nn": torch.nn, "SAGEConv": SAGEConv, "dist_dignn": dist_dignn, "data": data}
    names |= {"x": torch.randn(120, 64), "edge_index": data.edge_index, "graph": data.edge_index}
    names |= {"weight": torch.ones(1000), "chi": torch.ones(120), "layer": ImplicitDiffusion(64)}
    for example in examples(PAGES[page]):
        if re.search(r"\btune\b", example) and not with_ray:
            continue
        for pattern, small in (SMALLER | ({} if with_ray else {r"(workers[= ])\d": r"\g<1>1"})).items():
            example = re.sub(pattern, small, example)
        if not Path("R").exists() and re.search(r'predict R|load\("R"\)|result\.mlflow', example):
            names["result"] = dist_dignn.train("G", out="R", epochs=2, gpus=0, quiet=True)
        if named := re.match(r"# (\w+\.yaml)\n", example):
            Path(named[1]).write_text(example)
            continue
        if not example.startswith("dist-dignn"):
            exec(example, names)
            Path("my_module.py").write_text(
                "import dist_dignn.nn\nfrom torch import nn\nfrom torch_geometric.nn import SAGEConv\n" + example
            )
            continue
        words = shlex.split(example, comments=True)[1:]
        if ">" in words:
            status, printed, _ = cli(*words[:-2])
            assert status == 0 and printed in PAGES[page], printed
            Path(words[-1]).write_text(printed)
            continue
        if words[0] in ("import", "train", "tune"):
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        more = ["--epochs=2"] * (words[0] in ("train", "tune")) + ["--set=signatures=8"] * ("--task" in words)
        status, _, error = cli(*words, *more, *["--trials=2", "--gpus=0"] * (words[0] == "tune"))
        assert status == 0, f"{example}\n{error}"
