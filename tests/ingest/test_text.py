import numpy as np
import pandas as pd
import pytest

import dist_dignn
from dist_dignn.errors import InputError

TOPICS = [("football", "goal", "league"), ("recipe", "baking", "kitchen")]


def pages(count=120, seed=0):
    rng = np.random.default_rng(seed)
    label = np.arange(count) % 2
    title = [f"{rng.choice(TOPICS[own])} page of person{rng.integers(10**6)}" for own in label]
    nodes = pd.DataFrame({"id": range(count), "title": title, "email": [f"a{k}@b.org" for k in range(count)]})
    return pd.DataFrame(rng.integers(count, size=(count, 2)), columns=["source", "target"]), nodes.assign(label=label)


def test_phrases_are_hashed_and_addresses_are_left_out(imported):
    graph = imported(*pages())
    assert [(column.name, column.kind) for column in graph.info.encoding.columns] == [("title", "text")]
    np.testing.assert_allclose(np.linalg.norm(graph.x, axis=1), 1, rtol=1e-5)


def test_a_model_reads_unseen_and_misspelled_text_on_another_graph():
    result = dist_dignn.train(dist_dignn.import_graph(*pages(), quiet=True), model="mlp", epochs=40, quiet=True)
    edges, nodes = pages(seed=1)
    nodes = nodes.assign(id=nodes.id + 1000, title=nodes.title.str.upper().str.replace(" PAGE", "S PAGE"))
    later = dist_dignn.import_graph(edges + 1000, nodes, quiet=True)
    assert dist_dignn.load(result.out).score(later)["all_accuracy"] > 0.9


def test_a_sentence_model_gives_its_embeddings(imported, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import BoW

    SentenceTransformer(modules=[BoW([word for topic in TOPICS for word in topic])]).save(str(tmp_path / "words"))
    edges, nodes = pages()
    graph = imported(edges, nodes, text_model=str(tmp_path / "words"))
    assert graph.x.shape == (120, 6)
    np.testing.assert_array_equal(graph.x[:, 3:].sum(1), nodes.label)
    with pytest.raises(InputError, match="cannot be loaded"):
        imported(edges, nodes, text_model=str(tmp_path / "missing" / "model"))
