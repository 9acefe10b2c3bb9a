"""A user's stage that would go wrong on the next graph is refused before training."""

import pytest
import torch

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.stages import Stage
from tests.support.graphs import small_data


class SetInFit(Stage):
    def fit(self, view):
        self.prior = view.mean_targets()

    def forward(self, view):
        return self.prior.expand(len(view.known), -1)


class NoBuffer(SetInFit):
    def __init__(self, features, outputs, settings):
        super().__init__(features, outputs, settings)
        self.prior = torch.zeros(outputs)


class GrowingBuffer(SetInFit):
    def __init__(self, features, outputs, settings):
        super().__init__(features, outputs, settings)
        self.register_buffer("prior", torch.zeros(0))


class SumsGaps(Stage):
    def forward(self, view):
        return view.graph.aggregate(view.targets)


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        (SetInFit, "SetInFit would score differently once it is stored.*prior"),
        (NoBuffer, "NoBuffer would score differently once it is stored"),
        (GrowingBuffer, "a buffer of the final shape"),
        (SumsGaps, "SumsGaps gives scores that are NaN"),
    ],
)
def test_a_faulty_stage_is_named(stage, said):
    with pytest.raises(InputError, match=said):
        dist_dignn.train(small_data(), model="mlp", stages=[stage], epochs=1, quiet=True)
