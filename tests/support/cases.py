"""Every model and option of training."""

from functools import partial

from dist_dignn.spellings import MODELS
from tests.support.graphs import library, molecules, shapes, small_data, tissue

GIND = {"model": "gind", "iterations": 5, "gradient_iterations": 2}
IMPLICIT = {"gradient": "implicit", "fixed_point": "anderson", "iterations": 500, "tol": 1e-12}
BEYOND = {"encoder": "table", "label_inputs": 0.5, "linear_path": 0.5, "head": "contrast"}
STACK = {"layers": 3, "residual": True, "norm": "batch", "hidden": 20}
DEEP = {"model": "dignn-deep", "layers": 2, "mu": 0.5}
PARTS = {"sampler": "parts", "batch_size": 16}
# Conjugate gradients go on for longer off the CPU, so only a tight tolerance gives the CPU's result there.
CG = {"laplacian": "unnormalized", "solver": "cg", "tol": 1e-12}
CHANNELS = {"layout": "channels"}
PIECES = {"hidden": 20, "eval_memory": 0.02, "eval_every": 2}
RICH = {"rich": True}
LINKS = {"task": "link", "signatures": 16, "epochs": 1, "lr": 0.002}
EDGES = {**LINKS, "task": "edge"}
CASES = {
    "neural": ({}, {}),
    "linkx": ({"sparse": True}, {"encoder": "linkx"}),
    "linkx, directed, weighted": ({"directed": True, "weighted": True}, {"encoder": "linkx"}),
    "ax, directed": ({"directed": True, "sparse": True}, {"encoder": "ax", "normalize_features": True}),
    "random walk": ({"weighted": True}, {"model": "dignn-rw", "encoder": "linkx"}),
    "normalized, directed": ({"directed": True}, {"laplacian": "normalized"}),
    "conjugate gradients": ({}, CG),
    "picard": ({}, {"solver": "picard", "picard_iterations": 50}),
    "loose solves in training": ({}, {"mu": 0.3, "train_tol": 0.02}),
    "sampled, with a learned μ": ({}, {"model": "dignn-rw", "encoder": "neighbors", "batch_size": 16, "fanout": "3,2"}),
    "sampled": ({"sparse": True}, {"batch_size": 16, "fanout": "3,2"}),
    "sampled linkx, directed": (
        {"directed": True, "weighted": True},
        {"encoder": "linkx", "batch_size": 16, "fanout": "2,2,2", "table_fanout": 2},
    ),
    "sampled ax, a last batch of one": (
        {"sparse": True},
        {"encoder": "ax", "batch_size": 53, "fanout": 2},
    ),
    "batches of one": (
        {},
        {"encoder": "linkx", "batch_size": 1, "fanout": "3,3", "epochs": 1, "model": "dignn-rw", "lr": 0.002},
    ),
    "evaluated in pieces": ({"sparse": True}, {"encoder": "linkx", **PIECES}),
    "neighbors, directed, weighted": ({"directed": True, "weighted": True, "sparse": True}, {"encoder": "neighbors"}),
    "sampled neighbors": ({}, {"encoder": "neighbors", "batch_size": 16, "fanout": 2, "table_fanout": 3}),
    "neighbors in pieces": ({"sparse": True}, {"encoder": "neighbors", **PIECES}),
    "table, labels, contrast": ({"directed": True, "weighted": True}, BEYOND),
    "sampled table, labels, contrast": ({}, {**BEYOND, "batch_size": 16, "fanout": 2, "table_fanout": 3}),
    "table, labels, contrast, in pieces": ({}, {**BEYOND, **PIECES}),
    "sampled neighbors, labels": ({}, {**BEYOND, "encoder": "neighbors", "batch_size": 30, "fanout": 2}),
    "weighted classes, ROC-AUC": ({}, {"class_weights": "balanced", "metric": "roc_auc"}),
    "multi-label, PR-AUC": ({"task": "multilabel"}, {"class_weights": "balanced", "metric": "pr_auc"}),
    "sampled regression": ({"task": "regression"}, {"metric": "r2", "batch_size": 16, "fanout": 3}),
    "gind": ({"weighted": True}, {**GIND, "regularizer": "laplacian", "self_loops": True, "implicit_dropout": 0.3}),
    "gind, directed": ({"directed": True}, {**GIND, "regularizer": "decorrelation", "double": False, "layers": 2}),
    "gind, implicit gradient": ({}, {**GIND, **IMPLICIT, "edge_norm": False, "rescale": False, "alpha": 0.2}),
    "sampled gind": ({}, {**GIND, "regularizer": "laplacian", "batch_size": 30, "fanout": "3,2"}),
    "ignn, directed": ({"directed": True, "sparse": True}, {"model": "ignn", **IMPLICIT}),
    **{name: ({"directed": True, "weighted": True}, {"model": name}) for name in ("mlp", "kipf-gcn", "appnp")},
    "the linkx model": ({"sparse": True}, {"model": "linkx", "encoder": "linkx"}),
    "the example's Laplacian": ({"sparse": True}, {"model": "examples.heat:Heat"}),
    "the example's Laplacian, directed": ({"directed": True}, {"model": "examples.heat:Heat"}),
    "PyG's convolutions": ({"sparse": True}, {"model": "examples.attention:SageGat"}),
    "PyG's convolutions, directed, sampled": (
        {"directed": True},
        {"model": "examples.attention:SageGat", "batch_size": 30, "fanout": "3,2"},
    ),
    "attention, directed": ({"directed": True}, {"model": "tests.support.models:Attention"}),
    "deep gcn in pieces": (
        {},
        {"model": "gcn", "layers": 5, "head": "residual", **PIECES},
    ),
    "adamw, cosine, clipped": (
        {},
        {"encoder": "linkx", "optimizer": "adamw", "schedule": "cosine", "clip_norm": 0.1},
    ),
    "overlapped": ({"weighted": True}, {"exchange": "overlap", "encoder": "linkx"}),
    "overlapped, sampled": ({}, {"exchange": "overlap", "batch_size": 30, "fanout": "3,2"}),
    "sage, weighted, labels": (
        {"weighted": True},
        {"model": "sage", "norm": "layer", "label_inputs": 0.5},
    ),
    "gat, directed, in pieces": ({"directed": True, "weighted": True}, {**STACK, "model": "gat", **PIECES}),
    "residual gcn, sampled": ({"sparse": True}, {**STACK, "model": "gcn", "batch_size": 30, "fanout": "3,2,2"}),
    "label propagation, directed": ({"directed": True}, {"model": "label-propagation"}),
    "deep, weighted": ({"weighted": True, "sparse": True}, {**DEEP, "label_propagation": True}),
    "deep, neural, directed": ({"directed": True}, {**DEEP, "laplacian": "neural", "ranges": 1, "backend": "torch"}),
    "channels": ({"weighted": True}, CHANNELS),
    "channels, directed, fewer than workers": ({"directed": True}, {**CHANNELS, "model": "dignn-rw", "hidden": 1}),
    "channels, conjugate gradients": ({"weighted": True}, {**CHANNELS, **CG}),
    "channels, deep, in pieces": ({}, {**DEEP, **CHANNELS, **PIECES}),
    "parts, table": ({"weighted": True}, {**PARTS, "encoder": "table"}),
    "parts, deep, attention": ({}, {**DEEP, **PARTS, "convolution": "gat", "ranges": 1}),
    "parts, ignn, directed": ({"directed": True}, {**PARTS, "model": "ignn", "tol": 1e-12, "batch_size": 30}),
    "edge features": ({**RICH, "weighted": True}, {"encoder": "neighbors"}),
    "edge features, directed, sampled": (
        {**RICH, "directed": True, "sparse": True},
        {"encoder": "neighbors", "batch_size": 30, "fanout": "3,2", "table_fanout": 1},
    ),
    "edge features, deep, parts": (RICH, {**DEEP, **PARTS, "ranges": 1, "epochs": 1}),
    "edge features, in pieces": (RICH, {"model": "gat", **PIECES}),
    "tabular": ({**RICH, "weighted": True}, {"model": "dignn-tabular"}),
    "tabular, sampled": ({"directed": True}, {"model": "dignn-tabular", "batch_size": 30, "fanout": 3}),
    "links": ({"weighted": True}, {**LINKS, "encoder": "neighbors"}),
    "links, no features": ({"x": None, "num_nodes": 120}, {**LINKS, "embeddings": False, "metric": "mrr"}),
    "links, directed, sampled": ({**RICH, "directed": True}, {**LINKS, "batch_size": 30, "fanout": "3,2"}),
    "edge labels, directed": ({**RICH, "directed": True}, {**EDGES, "class_weights": "balanced"}),
    "the example's stage": ({"weighted": True}, {"stages": "examples.compatibility:Compatibility"}),
    "the example's decoder": ({}, {**LINKS, "head": "examples.distmult:DistMult", "linear_path": 0.3}),
    "added inputs and contrast, sampled": (
        {"sparse": True},
        {"model": "appnp", "layers": 2, "known_labels": True, **BEYOND, "batch_size": 30, "fanout": 2},
    ),
    "stages of a regression, in pieces": (
        {"task": "regression"},
        {"label_inputs": 0.5, "known_labels": True, "linear_path": 0.5, "label_propagation": True, **PIECES},
    ),
    "bins, sampled": ({"sparse": True}, {"encoder": "neighbors", "bins": 3, "batch_size": 30, "fanout": 2}),
    "labels in parts": ({"task": "multilabel"}, {**PARTS, "model": "sage", "label_inputs": 0.5, "linear_path": 0.5}),
    "links, ax, channels": ({}, {**LINKS, **CHANNELS, "encoder": "ax", "head": "residual"}),
    "boosting, in pieces": ({"weighted": True}, {"boosting": True, "class_weights": "balanced", **PIECES}),
    "boosting of a regression, directed, sampled": (
        {"task": "regression", "directed": True, "sparse": True},
        {"boosting": True, "batch_size": 30, "fanout": 2},
    ),
    "torch backend": ({"directed": True}, {"backend": "torch", "encoder": "linkx"}),
}
"""The arguments of ``small_data``, and the settings."""


def tissues():
    return [tissue(seed, 20) for seed in range(10)]


def amounts():
    return [graph.update({"y": 3.5 * graph.y + graph.num_nodes}) for graph in shapes()]


def bonds():
    return [graph.update({"edge_attr": graph.edge_index.sum(0)[:, None] % 3.0}) for graph in shapes()]


BATCHES = {"batch_size": 20, "lr": 0.002}
SETS = {
    "dignn, kinds of node": (molecules, {"dropout": 0, "batch_size": 5}),
    **{
        f"{model}, graphs": (shapes, {**BATCHES, "model": model})
        for model in ("dignn", "dignn-rw", "gcn", "appnp", "mlp")
    },
    "gind, graphs": (shapes, {**BATCHES, "model": "gind", "iterations": 3, "layers": 2}),
    "deep, graphs": (shapes, {**DEEP, **BATCHES, "ranges": 1}),
    "ignn, graphs": (shapes, {**BATCHES, "model": "ignn", "tol": 1e-12, "epochs": 1, "batch_size": 30}),
    "contrast and ridge, graphs": (shapes, {**BATCHES, "encoder": "neighbors", "head": "contrast", "linear_path": 0.5}),
    "edge features, graphs": (bonds, BATCHES),
    "dignn, amounts of graphs": (amounts, BATCHES),
    "the example's Laplacian, graphs": (
        shapes,
        {**BATCHES, "model": "examples.heat:Heat", "batch_size": 2, "epochs": 1},
    ),
    "nodes of many graphs": (tissues, {**BATCHES, "head": "residual", "batch_size": 3}),
    "gcn, nodes of many graphs": (
        tissues,
        {**BATCHES, "model": "gcn", "layers": 3, "head": "residual", "batch_size": 3},
    ),
}
"""What makes a set of graphs, and the settings."""

EVERY_MODEL = {
    f"{model}, {mode}": (partial(small_data, sparse=True), {"model": model, "encoder": "auto", **settings})
    for model in MODELS
    for mode, settings in (
        ("full-graph", {"eval_every": 2, "epochs": 3}),
        ("sampled", {"batch_size": 30, "fanout": "3,2"}),
    )
}
TYPED = {
    "typed": (library, {"metapaths": True}),
    "typed, deep, in pieces": (library, {"model": "dignn-deep", "layers": 2, "laplacian": "neural", **PIECES}),
    "typed, sampled": (library, {"batch_size": 20, "fanout": "3,2"}),
    "typed, trimmed": (library, {"model": "gcn", "batch_size": 20, "fanout": "3,2"}),
    "typed, parts": (library, {**PARTS, "learn_mu": True}),
    "typed, attention, sampled": (library, {"model": "gat", "encoder": "neighbors", "batch_size": 20, "fanout": 2}),
    "typed and timed links": (partial(library, timed=True, labelled=None), {**LINKS, "relation": "writes"}),
    "typed edge labels": (partial(library, labelled="writes"), EDGES),
}
SETS["typed and timed"] = partial(library, timed=True), {"batch_size": 20, "boosting": True, "sparse_linear": True}
OPTIONS = {name: (partial(small_data, **graph), settings) for name, (graph, settings) in CASES.items()} | SETS | TYPED
RUNS = EVERY_MODEL | OPTIONS
"""What makes the graph, and the settings."""
ON_THREE_WORKERS = (
    "neural",
    "channels, conjugate gradients",
    "linkx, directed, weighted",
    "conjugate gradients",
    "deep, weighted",
    "dignn, graphs",
    "edge features",
    "links",
    "links, directed, sampled",
    "edge labels, directed",
    "typed and timed",
    "typed and timed links",
)
"""Three workers on two cores mostly wait for each other, so the other options get them in the system tests."""


def job_of(make_job, case, parts=1, **changes):
    """Two epochs are enough where every step's gradients are compared."""
    graph, settings = RUNS[case]
    return make_job(graph(), parts, **{"dtype": "float64", "epochs": 2} | settings | changes)
