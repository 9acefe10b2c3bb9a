"""Small graphs, and files in other projects' layouts."""

import numpy as np
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Data, HeteroData

from dist_dignn.graph.block import NodeBlock
from dist_dignn.graph.generate import Recipe, generate


def small_data(nodes=120, edges=500, *, directed=False, weighted=False, sparse=False, task=None, rich=False, **more):
    """Random edges, repeats and self-loops among them; features that hint at the class; a tenth unlabelled.

    ``rich`` edges have two numbers, a type and a label.
    """
    random = torch.Generator().manual_seed(0)
    y = torch.randint(3, (nodes,), generator=random)
    x = torch.randn(nodes, 24, generator=random) + torch.nn.functional.one_hot(y, 24)
    edge_index = torch.randint(nodes, (2, edges), generator=random)
    weight = torch.randint(1, 20, (edges,), generator=random) / 8
    if not directed:
        edge_index, weight = torch.cat([edge_index, edge_index.flip(0)], dim=1), weight.repeat(2)
    y = {"multilabel": (x[:, :4] > 0.5).long(), "regression": 1000 + 50 * x[:, 0].double()}.get(task, y)
    y[9::10] = torch.nan if task == "regression" else -1
    fields = {"x": x * (x > 1.2) if sparse else x, "y": y, "edge_index": edge_index}
    if rich:
        numbers, types = torch.randn(edges, 2, generator=random), torch.randint(3, (edges,), generator=random)
        columns = {"edge_attr": numbers, "edge_type": types, "edge_label": (numbers[:, 0] + types > 1).long()}
        fields |= {name: torch.cat([column] * (2 - directed)) for name, column in columns.items()}
    return Data(**fields | ({"edge_weight": weight} if weighted else {}) | more)


def cliques(nodes=400):
    """Only who its neighbors are tells a node's class."""
    node = torch.arange(nodes)
    edges = (node[:, None] % 10 == node % 10).nonzero().T
    return Data(x=torch.ones(nodes, 24), y=node % 10 % 3, edge_index=edges)


def shapes(count=60, seed=0):
    """Rings and stars of 4 to 11 nodes."""
    rng, graphs = np.random.default_rng(seed), []
    for k in range(count):
        nodes = torch.arange(int(rng.integers(4, 12)))
        ends = torch.stack([nodes[1:], 0 * nodes[1:]]) if k % 2 else torch.stack([nodes, nodes.roll(1)])
        graphs.append(
            Data(edge_index=torch.cat([ends, ends.flip(0)], 1), y=torch.tensor([k % 2]), num_nodes=len(nodes))
        )
    return graphs


def tissue(seed, nodes=400):
    """A node has a class if that feature is positive in the mean of itself and its neighbors on a ring."""
    x = np.random.default_rng(seed).normal(size=(nodes, 4))
    edges = np.stack([np.arange(nodes), np.roll(np.arange(nodes), 1)])
    y = (2 * x + np.roll(x, 1, 0) + np.roll(x, -1, 0) > 0).astype(int)
    return Data(x=torch.tensor(x), y=torch.tensor(y), edge_index=torch.tensor(np.hstack([edges, edges[::-1]])))


def whole(store):
    return NodeBlock.join([block for _, block in store.blocks()])


def adjacency(block):
    weights = np.ones(len(block.neighbors)) if block.weights is None else block.weights
    return scipy.sparse.csr_array((weights, block.neighbors, block.offsets), shape=(len(block),) * 2)


def write_penn94(root, nodes, edges):
    """A generated graph in the layout of LINKX's Penn94, whose one-hot columns then number about 4,800."""
    block, rng = (
        NodeBlock.join(list(generate(Recipe(nodes=nodes, edges=edges, classes=2)).blocks)),
        np.random.default_rng(0),
    )
    info = np.stack([rng.integers(values, size=nodes) for values in (6, 1, 100, 100, 200, 30, 4400)], axis=1)
    info[:, 1] = (block.labels + 1) * (rng.random(nodes) < 0.93)
    labelled = [rng.permutation(np.flatnonzero(info[:, 1])) for _ in range(5)]
    cuts = [len(labelled[0]) // 2, 3 * len(labelled[0]) // 4]
    splits = [dict(zip(("train", "valid", "test"), np.split(order, cuts), strict=True)) for order in labelled]
    raw = root / "penn94" / "raw"
    raw.mkdir(parents=True)
    scipy.io.savemat(raw / "data.mat", {"A": adjacency(block).tocsc(), "local_info": info.astype(np.uint16)})
    np.save(raw / "fb100-Penn94-splits.npy", np.array(splits, dtype=object))
    return info, splits


def make_read_only(root):
    """Returns what is in ``root``, since the superuser could write there all the same."""
    for path in [root, *root.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    return sorted(root.rglob("*"))


def molecules(count=30, *, directed=False, weighted=False):
    """Random graphs of 1 to 9 nodes, each of one of 6 kinds. Some have self-loops, and nodes without an edge."""
    generator, graphs = torch.Generator().manual_seed(0), []
    for k in range(count):
        nodes = 1 + k % 9
        adjacency = torch.rand(nodes, nodes, generator=generator)
        adjacency = adjacency if directed else (adjacency + adjacency.T) / 2
        edges, kinds = (adjacency > 0.6).nonzero().T, torch.randint(6, (nodes,), generator=generator)
        weight = {"edge_weight": adjacency[*edges]} if weighted else {}
        graphs.append(Data(x=torch.eye(6)[kinds], edge_index=edges, y=torch.tensor([k % 2]), **weight))
    return graphs


def library(papers=80, *, timed=False, labelled="paper"):
    """Papers, authors and venues without features. A paper's class is mostly that of its venue."""
    random = torch.Generator().manual_seed(0)

    def draw(high, count):
        return torch.randint(high, (count,), generator=random)

    data, venue = HeteroData(), draw(6, papers)
    data["paper"].x = torch.randn(papers, 5, generator=random)
    data["author"].x = torch.randn(30, 3, generator=random)
    data["venue"].num_nodes = 6
    data["paper", "in", "venue"].edge_index = torch.stack([torch.arange(papers), venue])
    data["paper", "cites", "paper"].edge_index = torch.stack([draw(papers, 2 * papers), draw(papers, 2 * papers)])
    writes = data["author", "writes", "paper"]
    writes.edge_index = torch.stack([draw(30, 3 * papers), draw(papers, 3 * papers)])
    writes.edge_attr = torch.randn(3 * papers, 2, generator=random)
    if labelled == "paper":
        data["paper"].y = torch.where(draw(10, papers) > 0, venue % 3, draw(3, papers))
    if labelled == "writes":
        writes.edge_label = (writes.edge_attr[:, 0] > 0).long()
    if timed:
        data["paper"].time = draw(20, papers)
        writes.time = draw(20, 3 * papers)
    return data
