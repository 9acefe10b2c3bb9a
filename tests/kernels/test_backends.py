import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

from dist_dignn.kernels import Csr, counter_rng, numba_backend, numba_loops, torch_backend
from tests.support.kernels import pattern, run_all


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [5, 24, 64])
def test_numba_matches_the_reference(channels, dtype):
    tolerance = 1e-5 if dtype == torch.float32 else 1e-13
    results = [run_all(kernels, pattern(), channels, dtype) for kernels in (numba_backend, torch_backend)]
    assert_close(*results, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("cache_size", "band_bytes", "bands"),
    [
        ("2048K\n", lambda x: x.nbytes // 3 + 1, 3),
        ("2048K\n", lambda x: 1, None),
        ("512K\n", lambda x: x.nbytes // 3 + 1, None),
    ],
)
def test_a_matrix_beyond_the_cache_gives_the_same_in_bands_or_with_prefetches(
    monkeypatch, tmp_path, cache_size, band_bytes, bands
):
    (tmp_path / "size").write_text(cache_size)
    monkeypatch.setattr(numba_backend, "CACHE_SIZE", tmp_path / "size")
    monkeypatch.setattr(numba_backend, "_cache_holds_a_band", numba_backend._cache_holds_a_band.__wrapped__)
    csr = pattern()
    x = torch.empty(csr.width, 8, dtype=torch.float64)
    monkeypatch.setattr(numba_backend, "BAND_BYTES", band_bytes(x))
    monkeypatch.setattr(numba_backend, "SHORTEST_RUN", 1)
    assert numba_backend.band_count(csr, x) == bands
    assert_close(*(run_all(kernels, csr, 8, torch.float64) for kernels in (numba_backend, torch_backend)))


def test_threads_do_not_change_a_bit_nor_pytorchs_setting():
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append(run_all(numba_backend, pattern(), 64, torch.float32))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


def test_float32_scores_are_good_to_rounding_over_the_whole_range():
    values = torch.cat([torch.zeros(1), torch.logspace(-20, 15, 4001), torch.linspace(0, 12, 4001)])
    scores = numba_backend.edge_scores(torch.stack([-values, torch.zeros_like(values)]))
    assert_close(scores, values.double().tanh().float(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("kernels", [numba_backend, torch_backend])
def test_distance_between_large_alike_vectors_does_not_cancel(kernels):
    q = torch.full((2, 8), 4096.0)
    q[1, 0] += 1
    edge = Csr(torch.tensor([0, 1]), torch.tensor([1], dtype=torch.int32), 2)
    measures = torch.zeros(2, 1)
    kernels.measure_edges(edge, q, q, measures)
    assert kernels.edge_scores(measures).item() == pytest.approx(np.tanh(1), rel=1e-5)


def sparse_file(path, shape, dtype):
    """An array of zeros that takes neither memory nor disk until it is written."""
    return torch.from_numpy(np.memmap(path, dtype, "w+", shape=shape))


def test_offsets_and_addresses_beyond_two_to_the_31(tmp_path):
    first, far = 2**31 + 5, 2**26 + 1
    columns = sparse_file(tmp_path / "columns", first + 2, np.int32)
    x = sparse_file(tmp_path / "x", (far + 1, 32), np.float32)
    columns[first:] = torch.tensor([far, 1])
    x[far], x[1] = 3, 4
    assert numba_backend.aggregate(Csr(torch.tensor([first, first + 2]), columns, len(x)), None, x).unique() == 7


def test_threads_get_equal_shares_of_the_edges():
    offsets = np.cumsum([0, 90_000, *[10] * 5000])
    assert numba_loops.balanced_spans(offsets, 2).tolist() == [0, 1, 5001]


def test_dropout_masks_are_fair_and_independent():
    ones, ids = torch.ones(4000, 64), torch.arange(4000)
    a, b = (
        numba_backend.dropout(ones, counter_rng.RowKeys(counter_rng.stream(0, step), ids), 0.25) > 0 for step in (0, 1)
    )
    assert a.float().mean() == pytest.approx(0.75, abs=0.003)
    for left, right in [(a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1])]:
        assert (left & right).float().mean() == pytest.approx(0.75**2, abs=0.004)


@pytest.mark.parametrize("halo", [0, 25])
def test_half_a_pattern_has_each_edge_once_in_any_order_of_a_row(halo):
    upper = scipy.sparse.random(60, 60, density=0.1, rng=0)
    matrix = (upper + upper.T).tocsr()[: 60 - halo]
    rows = np.repeat(np.arange(60 - halo), np.diff(matrix.indptr))
    columns = matrix.indices[np.lexsort([np.random.default_rng(0).random(matrix.nnz), rows])]
    half, places = Csr(torch.from_numpy(matrix.indptr).long(), torch.from_numpy(columns), 60).half
    assert half.entries == (columns >= rows).sum()
    assert half.entry_rows()[places].tolist() == np.minimum(rows, columns).tolist()
    assert half.columns[places].tolist() == np.maximum(rows, columns).tolist()
