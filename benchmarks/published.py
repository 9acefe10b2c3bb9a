"""The papers' tables: accuracy in percent, or micro-F1 for PPI. Each is a mean over ten splits or folds."""

NODE_GRAPHS = ["chameleon", "squirrel", "penn94", "cornell5", "amherst41", "cora", "citeseer", "pubmed"]
FACEBOOK = ["penn94", "cornell5", "amherst41"]
WEBKB = ["cornell", "texas", "wisconsin"]
GRAPH_SETS = ["mutag", "ptc_mr", "cox2", "proteins", "nci1", "imdb_binary", "imdb_multi"]

_COLUMNS = {
    "dignn-rw": [79.21, 73.76, 83.17, 82.27, 80.78, 85.01, 75.22, 88.65, *[None] * 3, 98.9],
    "dignn": [79.89, 74.96, 86.19, 84.44, 83.34, 86.68, 76.98, 88.60, *[None] * 3, 99.1],
    "gind": [66.82, 56.71, 76.29, 73.91, 72.24, 88.25, 76.81, 89.22, 85.68, 86.22, 88.04, None],
    "ignn": [41.38, 24.99, None, None, None, 85.80, 75.24, 87.66, 61.35, 58.37, 53.53, None],
    "linkx": [68.42, 61.81, 84.71, 83.46, 81.73, *[None] * 7],
    "gcn": [None, None, 82.47, 80.15, 81.41, *[None] * 7],
}
_GRAPH_COLUMNS = {
    "dignn-rw": [90.8, 74.1, None, 79.9, 77.7, 77.7, 53.9],
    "dignn": [94.6, 76.5, None, 81.3, 77.9, 78.4, 54.2],
    "gind": [89.3, 66.9, 84.8, 77.2, 78.8, None, None],
    "ignn": [76.0, 60.5, 79.7, 76.5, 73.5, None, None],
    # The best GNN of Errica et al. (2020), who hold out a validation set.
    "dignn-deep": [None, None, None, 75.8, 80.0, 72.7, 49.1],
}
PUBLISHED = {
    (graph, model): score
    for graphs, columns in (([*NODE_GRAPHS, *WEBKB, "ppi"], _COLUMNS), (GRAPH_SETS, _GRAPH_COLUMNS))
    for model, scores in columns.items()
    for graph, score in zip(graphs, scores, strict=True)
    if score is not None
}
