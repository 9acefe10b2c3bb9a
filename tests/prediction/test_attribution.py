"""The typical inputs from which an explanation starts are like those that the model has seen."""

import numpy as np
import pandas as pd

import dist_dignn


def test_an_edge_column_of_noise_leaves_the_effects_on_the_scale_of_the_scores(imported):
    random = np.random.default_rng(1)
    sources, targets = random.integers(300, size=(2, 1200))
    edges = pd.DataFrame(
        {"source": sources, "target": targets // 3 * 3 + sources % 3, "noise": random.normal(size=1200)}
    )
    classes = np.arange(300) % 3
    nodes = pd.DataFrame({"id": range(300), "x": random.normal(size=300) + classes, "label": classes})
    graph = imported(edges, nodes, edge_features=["noise"])
    model = dist_dignn.load(dist_dignn.train(graph.path, model="dignn", epochs=60, quiet=True).out)
    probabilities = model.predict().to_pandas().filter(like="probability").to_numpy()
    log_odds = np.log(probabilities) - np.log1p(-probabilities)
    for node in (7, 8):
        effects = model.explain(node).to_pandas().set_index("cause").effect
        assert effects.abs().max() < np.ptp(log_odds)
        assert abs(effects["(number), of edges"]) < 1
