import numpy as np
import pytest

from dist_dignn.graph import moments
from dist_dignn.graph.scaling import fit_numbers


def test_merged_moments_are_those_of_all_rows(monkeypatch):
    monkeypatch.setattr(moments, "CHUNK_ELEMENTS", 1)
    rng = np.random.default_rng(0)
    matrix = np.column_stack([1e9 + rng.exponential(size=1000), np.sort(rng.normal(size=1000)), rng.poisson(1, 1000)])
    matrix[:200, 1] = np.nan
    statistics = moments.ColumnStatistics.of(matrix)
    merged = statistics.nonzero.with_zeros(statistics.zeros)
    distances = matrix - np.nanmean(matrix, 0)
    assert merged.count.tolist() == [1000, 800, 1000] and statistics.ones[2] == (matrix[:, 2] == 1).sum()
    np.testing.assert_allclose(merged.mean, np.nanmean(matrix, 0))
    np.testing.assert_allclose([merged.second, merged.third], [np.nansum(distances**k, 0) for k in (2, 3)], rtol=1e-4)


def test_rounding_does_not_make_a_constant_skewed():
    encoding = fit_numbers("x", "number", np.full((100 * moments.CHUNK_ELEMENTS + 7, 1), 0.1))
    assert (encoding.log, encoding.center, encoding.scale) == (False, [pytest.approx(0.1)], [1])
