import re

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import dist_dignn
from dist_dignn.errors import InputError
from tests.support.edges import purchases
from tests.support.fraud import bank
from tests.support.graphs import small_data
from tests.support.shop import day, schema_of, shop

STILL = {"lr": 1e-12, "epochs": 1, "quiet": True}


def bank_of(count, scale=1):
    transactions, accounts, _ = bank(300, share=0.3)
    accounts = accounts[:count].sample(frac=1, random_state=count).assign(age=lambda rows: rows.age * scale)
    columns = {"source": "payer", "target": "payee", "id": "account", "label": "status", "exclude": "opened"}
    return dist_dignn.import_graph(transactions, accounts, unknown_nodes="drop", quiet=True, **columns)


def predictions(run, *graph, **query):
    return dist_dignn.load(run.out).predict(*graph, **query).to_pandas()


@pytest.fixture(scope="module")
def earlier():
    return dist_dignn.train(
        bank_of(250), model="sage", encoder="table", linear_path=0, label_inputs=0, epochs=20, quiet=True
    )


def test_it_starts_with_the_earlier_weights_converters_and_each_nodes_embedding(earlier):
    later = bank_of(300)
    continued = dist_dignn.train(later, init=earlier.out, **STILL)
    found, expected = (np.stack(predictions(run, later, embeddings=True).embedding) for run in (continued, earlier))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_known_nodes_keep_their_split_and_new_ones_join_every_set(earlier):
    continued = predictions(dist_dignn.train(bank_of(300), init=earlier.out, quiet=True)).set_index("id").split
    before = predictions(earlier).set_index("id").split
    assert continued[before.index].equals(before)
    assert set(continued.drop(before.index)) == {"train", "val", "test"}


def test_it_is_shorter_and_resumes(earlier, tmp_path):
    first = dist_dignn.train(bank_of(300), init=earlier.out, out=tmp_path / "R", quiet=True)
    longer = dist_dignn.train(bank_of(300), out=tmp_path / "R", resume=True, epochs=5, quiet=True)
    assert len(first.runs[0].loss) == 4 and longer.runs[0].loss[:4] == first.runs[0].loss


def test_another_architecture_and_another_unit_are_refused(earlier):
    with pytest.raises(InputError, match="With --init, hidden is that of the earlier model"):
        dist_dignn.train(bank_of(300), init=earlier.out, hidden=7)
    with pytest.raises(InputError, match="change of unit"):
        dist_dignn.train(bank_of(300, 12), init=earlier.out)


def test_no_link_that_the_earlier_model_has_learned_from_is_held_out():
    bought = purchases(60, 40)[0][["user", "item"]].drop_duplicates().sample(frac=1, random_state=0)
    old = bought[: len(bought) * 4 // 5]
    graphs = [dist_dignn.import_graph(rows, bipartite=True, quiet=True) for rows in (old, bought)]
    runs = [dist_dignn.train(graphs[0], task="link", epochs=1, signatures=16, quiet=True)]
    runs.append(dist_dignn.train(graphs[1], init=runs[0].out, **STILL))
    before, after = (pd.read_parquet(f"{run.out}/model/predictions.parquet").query("label == 1") for run in runs)
    learned = set(map(tuple, old.to_numpy())) - set(
        map(tuple, before.query("split == 'test'")[["source", "target"]].to_numpy())
    )
    assert len(after) > 20 and learned.isdisjoint(map(tuple, after[["source", "target"]].to_numpy()))
    assert len(predictions(runs[1], top_k=2, nodes=[1])) == 2


@pytest.mark.parametrize("examples", ["tastes", "activity"])
def test_a_typed_model_and_a_forecast_go_on_with_more_rows(examples):
    tables = shop(80)
    before = tables | {"orders": tables["orders"][tables["orders"].placed < day(200)], examples: tables[examples][:-10]}
    graphs = [dist_dignn.import_graph(schema=schema_of(own, examples), quiet=True) for own in (before, tables)]
    first = dist_dignn.train(graphs[0], epochs=10, hidden=16, quiet=True)
    continued = dist_dignn.train(graphs[1], init=first.out, **STILL)
    assert continued.test > 0.75
    assert len(predictions(continued)) == len(tables[examples])


@pytest.mark.parametrize(("epochs", "kept"), [(49, 1), (50, 0.2)])
def test_a_model_with_embeddings_shrinks_towards_fresh_weights_in_a_run_that_can_recover(epochs, kept):
    def weights_of(result):
        stored = load_file(f"{result.out}/model/weights.safetensors")
        return torch.cat([own.flatten() for name, own in stored.items() if re.fullmatch(r"network\..*weight", name)])

    settings = {"model": "dignn", "encoder": "table", "hidden": 8, "quiet": True}
    fresh = dist_dignn.train(small_data(), epochs=1, lr=1e-12, **settings)
    earlier = dist_dignn.train(small_data(), epochs=3, lr=0.1, **settings)
    warm = dist_dignn.train(small_data(), init=earlier.out, epochs=epochs, patience=1, lr=1e-12, quiet=True)
    torch.testing.assert_close(weights_of(warm), weights_of(fresh).lerp(weights_of(earlier), kept), atol=1e-5, rtol=0)
