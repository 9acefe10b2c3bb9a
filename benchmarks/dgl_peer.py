"""DGL's side of ``benchmarks.versus_dgl``. It runs in DGL's own environment, and imports nothing of ours.

PYTHON dgl_peer.py GRAPH.npz {gcn,dataloader,graphbolt} EPOCHS

It prints a line of JSON for each epoch. The graph has int32 ids and only the formats that the model needs.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable

import dgl
import dgl.graphbolt as gb
import numpy as np
import torch
import torch.nn.functional as F
from dgl.nn import SAGEConv
from torch import Tensor, nn

WIDTH = 64
DROPOUT = 0.5
LEARNING_RATE = 0.01
BATCH_SIZE = 1024
FANOUTS = [10, 10]

Arrays = dict[str, Tensor]


class Gcn(nn.Module):
    """Kipf and Welling's network, with sparse features, a cached normalization and the narrow side propagated."""

    def __init__(self, arrays: Arrays, graph: dgl.DGLGraph, classes: int) -> None:
        super().__init__()
        self.graph = dgl.add_self_loop(graph).formats(["csr", "csc"])
        self.graph.create_formats_()
        self.scale = self.graph.in_degrees().float().rsqrt()[:, None]
        self.arrays = arrays
        columns = int(arrays["feature_columns"].max()) + 1
        self.first = nn.EmbeddingBag(columns, WIDTH, mode="sum", include_last_offset=True)
        nn.init.xavier_uniform_(self.first.weight)
        self.last = nn.Linear(WIDTH, classes, bias=False)
        self.biases = nn.ParameterList([torch.zeros(WIDTH), torch.zeros(classes)])

    def propagate(self, x: Tensor) -> Tensor:
        return self.scale * dgl.ops.copy_u_sum(self.graph, self.scale * x)

    def forward(self) -> Tensor:
        values = F.dropout(self.arrays["feature_values"], DROPOUT, self.training)
        h = self.first(self.arrays["feature_columns"], self.arrays["feature_offsets"], values)
        h = (self.propagate(h) + self.biases[0]).relu_()
        return self.propagate(self.last(F.dropout(h, DROPOUT, self.training))) + self.biases[1]


class Sage(nn.Module):
    """Two convolutions and a Linear, as our ``sage`` has."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([SAGEConv(features, WIDTH, "mean"), SAGEConv(WIDTH, WIDTH, "mean")])
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, blocks: list[dgl.DGLGraph], h: Tensor) -> Tensor:
        for layer, block in zip(self.layers, blocks, strict=True):
            h = F.dropout(layer(block, h).relu_(), DROPOUT, self.training)
        return self.head(h)


def dataloader_batches(arrays: Arrays, graph: dgl.DGLGraph) -> Callable[[], Iterable[tuple]]:
    sampler = dgl.dataloading.NeighborSampler(FANOUTS)
    loader = dgl.dataloading.DataLoader(graph, arrays["train"].int(), sampler, batch_size=BATCH_SIZE, shuffle=True)
    return lambda: ((blocks, inputs, seeds) for inputs, seeds, blocks in loader)


def graphbolt_batches(arrays: Arrays) -> Callable[[], Iterable[tuple]]:
    graph = gb.fused_csc_sampling_graph(arrays["offsets"], arrays["neighbors"])
    seeds = gb.ItemSampler(gb.ItemSet(arrays["train"].int(), names="seeds"), BATCH_SIZE, shuffle=True)
    loader = gb.DataLoader(seeds.sample_neighbor(graph, FANOUTS))
    return lambda: ((batch.blocks, batch.input_nodes, batch.seeds) for batch in loader)


def main(file: str, kind: str, epochs: int) -> None:
    torch.set_num_threads(1)
    dgl.utils.set_num_threads(1)
    torch.manual_seed(0)
    arrays = {name: torch.from_numpy(array) for name, array in np.load(file).items()}
    labels = arrays["labels"]
    classes = int(labels.max()) + 1
    graph = dgl.graph(("csc", (arrays["offsets"], arrays["neighbors"], [])), idtype=torch.int32)
    model = Gcn(arrays, graph, classes) if kind == "gcn" else Sage(arrays["features"].shape[1], classes)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, foreach=True)
    if kind != "gcn":
        batches = dataloader_batches(arrays, graph) if kind == "dataloader" else graphbolt_batches(arrays)

    def losses() -> Iterable[Tensor]:
        if kind == "gcn":
            yield F.cross_entropy(model().index_select(0, arrays["train"]), labels[arrays["train"]])
            return
        for blocks, inputs, seeds in batches():
            yield F.cross_entropy(model(blocks, arrays["features"].index_select(0, inputs)), labels[seeds])

    for _ in range(epochs):
        model.train()
        ends = [time.perf_counter()]
        for loss in losses():
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            ends.append(time.perf_counter())
        model.eval()
        with torch.no_grad():
            outputs = model() if kind == "gcn" else model([graph, graph], arrays["features"])
        right = outputs.argmax(1)[arrays["val"]] == labels[arrays["val"]]
        record = {
            "seconds_per_step": statistics.fmean(np.diff(ends)),
            "steps": len(ends) - 1,
            "eval_seconds": time.perf_counter() - ends[-1],
            "val_accuracy": float(right.float().mean()),
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
