"""Every kernel of a backend, on one awkward pattern."""

import scipy.sparse
import torch
from torch.testing import assert_close

from dist_dignn.kernels import Csr, counter_rng, select_kernels, torch_backend
from dist_dignn.nn import ImplicitDiffusion


def pattern(rows=50, width=70):
    """Row 3 is empty, and row 7 is full."""
    matrix = scipy.sparse.random(rows, width, density=10 / width, format="lil", rng=0)
    matrix[3], matrix[7] = 0, 1
    matrix = matrix.tocsr()
    return Csr(torch.from_numpy(matrix.indptr).long(), torch.from_numpy(matrix.indices), width)


def run_all(kernels, csr, channels, dtype, device="cpu"):
    torch.manual_seed(0)
    p, q = torch.randn(2, csr.width, channels, dtype=dtype) / channels**0.5
    weight, scale = torch.rand(csr.entries, dtype=dtype), torch.rand(csr.rows, dtype=dtype)
    slopes, swept = torch.rand(2, csr.entries, dtype=dtype), q[: csr.rows].clone()
    ids = torch.arange(csr.rows) * 3**21  # Some need more than 32 bits.
    mass, outflow = torch.tensor([[0.5, 0, 0, 2, torch.nan], [3, 0, 1, 0, 1]], dtype=dtype)
    close = torch.tensor([[0.5, -0.5, 0, 30], [0, 1e-12, 0.1, 1e6]], dtype=dtype)
    csr, p, q, weight, scale, slopes, swept, ids, mass, outflow, close = (
        item.to(torch.device(device)) for item in (csr, p, q, weight, scale, slopes, swept, ids, mass, outflow, close)
    )
    keys = counter_rng.RowKeys(counter_rng.stream(1, "site"), ids)
    x, grad, sums = p[: csr.rows], q[: csr.rows], torch_backend.moments(p)

    def norm_gradients(rows, counts):
        out, own, total = grad[:rows].clone(), torch_backend.column_sums(grad, x), torch_backend.column_sums(q, p)
        return out, kernels.norm_gradients(out, x[:rows], sums, q[0], own, total, counts, out)

    def factorize():
        """The pattern's rows are the terms. Their sums are the entries of three rows."""
        counts = torch.tensor([1, 2, csr.rows - 3])
        rows = Csr.from_counts(counts, torch.arange(csr.rows), csr.rows).to(torch.device(device))
        sums, inverse = torch.empty_like(scale), torch.empty_like(scale[:3])
        kernels.factorize(rows, csr, torch.stack([csr.columns // 2, csr.columns // 3]), p[:, 0].abs(), sums, inverse)
        return sums, 1 / inverse

    kernels.relax(csr, weight, p, p[: csr.rows], scale, 1.3, swept)
    kernels.measure_edges(csr, p, q, slopes)
    return {
        "row_sums": kernels.row_sums(csr, weight),
        "take": [kernels.take(p[:, 0], csr.columns, factor) for factor in (None, weight)],
        "aggregate": kernels.aggregate(csr, weight, p),
        "aggregate_ones": kernels.aggregate(csr, None, p),
        "relax": swept,
        "measures": slopes.clone(),
        "scores": kernels.edge_scores(slopes),
        "extreme_scores": [kernels.edge_scores(close), close],
        "score_gradients": kernels.score_gradients(csr, *(weight * slopes), p, q),
        "weight_gradients": [kernels.weight_gradients(csr, p, q, tied) for tied in (False, True)],
        "tanh_flows": [kernels.tanh_flows(csr, w, 9 * p) for w in (weight, None)],
        "tanh_flow_gradients": [kernels.tanh_flow_gradients(csr, weight, p, q, a, -a) for a in (q[:1], q[: csr.rows])],
        "column_sums": kernels.column_sums(p, q),
        "dropout": kernels.dropout(p[: csr.rows], keys, 0.3),
        "affine_dropout": kernels.dropout(p[: csr.rows], keys, 0.3, q[:2]),
        "sparse_dropout": kernels.sparse_dropout(csr, weight, keys, 0.3),
        "choose_rows": kernels.choose_rows(keys, 0.5),
        "moments": kernels.moments(p),
        "normalize": [kernels.normalize(x, sums, q[0], q[1], mask) for mask in (None, counter_rng.Mask(keys, 0.3))],
        "norm_gradients": [norm_gradients(csr.rows, None), norm_gradients(csr.rows, ids % 4), norm_gradients(0, None)],
        "factorize": factorize(),
        "mass_shares": kernels.mass_shares(mass, outflow),
        "diagonals": kernels.diagonals(mass[:4], outflow[:4]),
    }


def assert_kernels_match(backend, device, csr, channels, dtype):
    """With the reference, in plain PyTorch, on the same device."""
    kernels = select_kernels(backend, torch.device(device))
    tolerance = 1e-4 if dtype == torch.float32 else 1e-12
    results = [run_all(each, csr, channels, dtype, device) for each in (kernels, torch_backend)]
    assert_close(*results, rtol=tolerance, atol=tolerance)


def assert_layer_matches(backend, device):
    """Its output and its gradients, with those of the reference."""
    torch.manual_seed(0)
    x = torch.randn(6, 4, device=device).double().requires_grad_()
    edges = torch.randint(6, (2, 9), device=device)
    layer = ImplicitDiffusion(4, mu=9.0).to(device).double()
    results = []
    for layer.backend in (backend, "torch"):
        z = layer(x, torch.cat([edges, edges.flip(0)], dim=1))
        results.append([z, *torch.autograd.grad(z.square().sum(), [x, *layer.parameters()])])
    assert_close(*results, rtol=1e-7, atol=1e-7)
