"""Every part of a PyG object is used or named."""

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.metrics import average_precision_score, mean_absolute_error, roc_auc_score
from torch_geometric.data import Batch, Data

import dist_dignn
from dist_dignn.errors import DistDignnError, InputError
from dist_dignn.graph.sources import open_graph
from tests.support.graphs import shapes, small_data, whole

NODE = torch.arange(120)
MASKS = {"train_mask": NODE < 60, "val_mask": (NODE >= 60) & (NODE < 80), "test_mask": NODE >= 80}


def test_other_names_are_read_and_the_rest_is_named(cache, caplog):
    usual = small_data(weighted=True, **MASKS)
    other = Data(
        feat=usual.x, label=usual.y, weight=usual.edge_weight[:, None], edge_index=usual.edge_index, pos=usual.x
    )
    other.update({"train_idx": NODE[:60], "valid_mask": usual.val_mask, "test_mask": usual.test_mask})
    assert open_graph(other, cache).info.fingerprint == open_graph(usual, cache).info.fingerprint
    assert "are left out: pos." in caplog.text and "feat is read as x" in caplog.text and "x" not in other


def test_the_masks_of_a_list_of_graphs_are_its_split(cache):
    (split,) = open_graph([small_data(y=NODE % 3, **MASKS)] * 3, cache).info.splits
    assert (split.train, split.val, split.test) == (180, 60, 120)
    graphs = [
        g.update({"train_mask": torch.tensor([k < 40]), "test_mask": torch.tensor([k >= 40])})
        for k, g in enumerate(shapes())
    ]
    (split,) = open_graph(graphs, cache).info.splits
    assert (split.train, split.test) == (40, 20)


def test_forms_that_have_one_reading_are_taken(cache):
    def same(a, b):
        return open_graph(a, cache).info.checksums == open_graph(b, cache).info.checksums

    assert same(Batch.from_data_list(shapes()), shapes())
    assert same(small_data(y=NODE % 2 * 2 - 1), small_data(y=NODE % 2))
    assert same(small_data(x=scipy.sparse.eye(120).tocsr()), small_data(x=torch.eye(120)))
    edgeless = [
        [*shapes(), Data(edge_index=torch.empty(2, 0, dtype=t), y=NODE[:1], num_nodes=2)]
        for t in (torch.float, torch.long)
    ]
    assert same(*edgeless)


def test_a_class_in_no_mask_does_not_enter_the_rare_classs_score():
    y = torch.where(NODE % 3 == 0, 2, (NODE % 8 == 1).long())
    masks = {name: mask & (y != 2) for name, mask in MASKS.items()}
    result = dist_dignn.train(small_data(y=y, **masks), epochs=2, metric="pr_auc", quiet=True)
    found, tested = dist_dignn.load(result.out).predict()["probability_1"].to_numpy(), masks["test_mask"]
    assert result.test == pytest.approx(average_precision_score(y[tested], found[tested]))


@pytest.mark.parametrize("amounts", [False, True])
def test_several_labels_with_gaps_are_trained_and_scored_where_they_are_known(amounts, cache):
    x = small_data().x[:, 4:6]
    y = x * torch.tensor([1, 100]) if amounts else (x > 0).float()
    y[::3, 0], y[::4, 1] = torch.nan, torch.nan
    graph, metric = small_data(x=x, y=y, **MASKS), "mae" if amounts else "roc_auc"
    result = dist_dignn.train(graph, model="mlp", dropout=0, epochs=60, metric=metric, quiet=True)
    found = dist_dignn.load(result.out).predict().to_pandas()
    known = [(MASKS["test_mask"] & ~column.isnan()).numpy() for column in y.T]
    score, prefix = (mean_absolute_error, "prediction") if amounts else (roc_auc_score, "probability")
    assert result.test == pytest.approx(
        np.mean([score(y[k, c], found[f"{prefix}_{c}"][k]) for c, k in enumerate(known)]), rel=1e-5
    )
    assert result.scores["model"]["r2"] > 0.3 if amounts else result.test > 0.8
    assert whole(open_graph(graph, cache)).roles[::12].max() == 0


@pytest.mark.parametrize("scale", [1e15, 1e20, 1e25])
def test_a_stored_model_has_the_reported_score_or_the_run_is_refused(scale):
    graph = small_data(x=small_data().x * scale)
    if scale > 1e18:
        with pytest.raises(DistDignnError, match="Scale the features"):
            dist_dignn.train(graph, epochs=4, quiet=True)
    else:
        result = dist_dignn.train(graph, epochs=4, quiet=True)
        assert dist_dignn.load(result.out).score()["test_accuracy"] == result.test


def test_weights_that_cannot_fit_are_refused_with_what_they_need(tmp_path):
    x = scipy.sparse.csr_array((np.ones(120), (NODE, NODE * 2**23)), (120, 2**30))
    with pytest.raises(InputError, match=r"needs about 8,70\d\.\d GiB"):
        dist_dignn.train(small_data(x=x), out=tmp_path / "run", quiet=True)
