"""A column in another unit is refused. Another sample of the same column, or a selection from it, is not."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.scaling import fit_numbers
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.units import unit_factor
from dist_dignn.tasks.registry import task_of

COLUMNS = {
    "amounts": lambda random, n: random.lognormal(4, 1.8, n).round(2),
    "ages": lambda random, n: random.normal(40, 12, n).clip(1),
    "standard normal": lambda random, n: random.normal(0, 1, n),
    "signed amounts": lambda random, n: random.lognormal(4, 1.5, n) * random.choice([-1, 1, 1], n),
    "mostly zeros": lambda random, n: random.lognormal(4, 1.5, n) * (random.random(n) < 0.2),
    "counts": lambda random, n: random.geometric(0.2, n) - 1.0,
    "small and skewed": lambda random, n: random.lognormal(-3, 1.2, n),
}


def fitted(kind):
    random = np.random.default_rng(0)
    return fit_numbers(kind, "number", COLUMNS[kind](random, 3000)[:, None]), random


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("factor", [0.001, 0.01, 12, 100, 1000])
def test_the_factor_of_a_changed_unit_is_found(kind, factor):
    encoding, random = fitted(kind)
    assert unit_factor(encoding, factor * COLUMNS[kind](random, 1000)) == pytest.approx(factor, rel=0.5)


@pytest.mark.parametrize("kind", COLUMNS)
def test_other_samples_with_growth_gaps_or_an_outlier_have_the_same_unit(kind):
    encoding, random = fitted(kind)
    for size in (20, 30, 100, 1000) * 10:
        values = COLUMNS[kind](random, size)
        for sample in (values, 1.3 * values, np.append(values, [1e9, np.nan])):
            assert unit_factor(encoding, sample) is None


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_selection_of_the_largest_or_the_smallest_values_has_the_same_unit(kind):
    encoding, random = fitted(kind)
    values = np.sort(COLUMNS[kind](random, 3000))
    for selection in (values[-30:], values[-150:], values[-600:], values[:300], np.full(50, values[-1])):
        assert unit_factor(encoding, selection) is None


@pytest.mark.parametrize("column", ["income", "amount"])
def test_another_graph_in_cents_is_refused_unless_drift_is_allowed(column, imported, cache):
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"source": range(200), "target": np.roll(range(200), 1)})
    edges["amount"] = COLUMNS["amounts"](random, 200)
    nodes = pd.DataFrame({"id": range(200), "income": COLUMNS["amounts"](random, 200), "label": ["a", "b"] * 100})
    trained = imported(edges, nodes, edge_features=["amount"]).info
    (edges if column == "amount" else nodes)[column] *= 100
    cents = imported(edges, nodes, edge_features=["amount"]).store
    convert = partial(task_of(trained).convert, cents, Plan(edge_features=True))
    assert convert(Converter(trained, cache, allow_drift=True)).info.nodes == 200
    with pytest.raises(InputError, match=f"'{column}' in G .* 100 times as large .* --allow-drift"):
        convert(Converter(trained, cache))
