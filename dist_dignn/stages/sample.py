"""The training rows, as the first worker gets them for scikit-learn. They are the same for any number of workers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from dist_dignn.stages.projection import chunks_with
from dist_dignn.stages.stage import View

MAX_NUMBERS = 2**24
"""Beyond about so many, a sample of the training examples is taken."""
MAX_ROWS = 2**17
"""Or beyond so many rows, where there is no neighborhood."""
KEYS = 2**62
GRID = math.pi * 2**-25
"""The columns are rounded to its multiples. It is irrational, so that no mean of simple numbers lies between two."""


class Columns(NamedTuple):
    """Of some of a view's rows."""

    rows: slice | Tensor
    values: Tensor


def rounded(block: Tensor) -> Tensor:
    """From float64, so that the order of a sum does not show."""
    return ((block / GRID).round() * GRID).float()


def columns_of_examples(view: View, columns: Callable[[View], Tensor]) -> Iterator[Columns]:
    """Where only some rows are examples, a few rows at a time."""
    if view.examples is None:
        yield Columns(slice(None), columns(view))
        return
    for rows in chunks_with(view.examples):
        yield Columns(rows, columns(replace(view, make_features=partial(view.features.__getitem__, rows))))


def training_sample(view: View, pieces: list[Columns]) -> tuple[np.ndarray, np.ndarray]:
    """Send the training rows, or a sample, to the first worker. Returns their columns and targets, shuffled."""
    assert view.labels is not None
    group = view.group
    width = pieces[0].values.shape[1]
    rows = torch.cat([torch.cat([own, view.targets[some].float()], 1)[view.known[some]].cpu() for some, own in pieces])
    # A node is known by its key, and any other example by its values.
    keyed = view.batch is not None or view.examples is not None
    names = view.labels.keys[view.known, None].cpu() if keyed else rows.nan_to_num(torch.inf).abs()
    keys = torch.tensor([xxhash.xxh3_64_intdigest(name) % KEYS for name in names.numpy()], dtype=torch.int64)
    numbers = int(group.sum(torch.tensor(rows.numel())))
    most = MAX_NUMBERS if view.batch else max(MAX_NUMBERS, MAX_ROWS * rows.shape[1])
    chosen = keys < KEYS * most // max(numbers, most)
    counts = [int(chosen.sum())] + [0] * (group.size - 1)
    rows, keys = (group.route(each[chosen], counts)[0] for each in (rows, keys))
    x, targets = rows[keys.argsort()].split([width, view.targets.shape[1]], 1)
    return x.numpy(), targets.numpy()
