"""The implicit layer reaches as far as its solve is allowed to."""

import pytest

from tests.support.chains import CHAIN_SETTINGS, far_half_accuracy


@pytest.mark.parametrize(("max_sweeps", "expected"), [(10_000, 1), (10, 0.5)])
def test_the_class_at_one_end_of_a_chain_reaches_the_other(max_sweeps, expected, tmp_path):
    settings = CHAIN_SETTINGS | {"epochs": 15, "max_sweeps": max_sweeps, "solver": "cg"}
    assert far_half_accuracy(tmp_path / "run", 16, seed=0, **settings) == expected


def test_it_does_with_no_settings(tmp_path):
    assert far_half_accuracy(tmp_path / "run", 16, seed=0) == 1
