"""The Python forms of ``pairs`` and ``nodes``."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from dist_dignn.errors import InputError
from dist_dignn.ingest.query_tables import nodes_table, pairs_table

FORMS = {
    "tensor": lambda s, t: torch.tensor([s, t]),
    "array": lambda s, t: np.array([s, t]),
    "tuple of lists": lambda s, t: (s, t),
    "tuple of tensors": lambda s, t: (torch.tensor(s), torch.tensor(t)),
    "list of tuples": lambda s, t: list(zip(s, t, strict=True)),
    "list of lists": lambda s, t: np.array([s, t]).T.tolist(),
    "tuple of tuples": lambda s, t: tuple(zip(s, t, strict=True)),
    "iterator": lambda s, t: zip(s, t, strict=True),
    "series of tuples": lambda s, t: pd.Series(zip(s, t, strict=True)),
    "records": lambda s, t: [{"target": b, "source": a} for a, b in zip(s, t, strict=True)],
    "dict": lambda s, t: {"source": torch.tensor(s), "target": t},
    "data frame": lambda s, t: pd.DataFrame({"source": s, "target": t}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_form_means_the_same_for_any_number_of_pairs(form, count):
    sources = [1, 2, 3][:count]
    targets = [30, 40, 50][:count]
    assert pairs_table(FORMS[form](sources, targets)).to_pydict() == {"source": sources, "target": targets}


@pytest.mark.parametrize(
    "given",
    [[], ["ab", "cd"], (1, 30), [(1, 30, 2), (2, 40, 1)], ([1, 2], [30]), np.ones((3, 3), int), 5, [{"a": 1}, 2]],
)
def test_what_is_no_pairs_is_refused(given):
    with pytest.raises(InputError, match="The pairs cannot be read"):
        pairs_table(given)


def test_series_keep_the_names_that_tell_their_type():
    bought = pd.DataFrame({"user": [5], "item": [20]})
    assert pairs_table((bought.item, bought.user)).to_pydict() == {"item": [20], "user": [5]}
    assert nodes_table(bought.item).to_pydict() == {"item": [20]}


@pytest.mark.parametrize(
    "given",
    [[4, 5], range(4, 6), np.array([4, 5]), torch.tensor([[4], [5]]), pa.chunked_array([[4, 5]]), pd.Index([4, 5])],
)
def test_any_sequence_of_ids_is_a_column_of_ids(given):
    assert nodes_table(given).to_pydict() == {"id": [4, 5]}
