"""Reductions, statistics, sorting, searching and products, against JAX."""

import numpy as np

from tests.frontend.library.cases import grouped, listed, normal, rows_of

numpy, ops = rows_of("numpy."), rows_of("ops.")

V, W, M, X = normal(7), normal(4), normal(3, 4), normal(2, 3, 4)
Z = normal(3, 4, dtype=np.complex64)
KEPT = np.array([True, False, True, True])
HOLED = np.where(np.eye(3, 4, dtype=bool), np.nan, M)
TIES = np.array([[3, 1, 3, 0], [1, 1, 5, 0], [3, 1, 3, 0]], np.int32)
SORTED, FRACTIONS = np.sort(V), np.array([0, 0.3, 0.9], np.float32)
BYTES, F32 = (TIES * 20).astype(np.int8), np.float32
EXACT = {"precision": "highest", "preferred_element_type": F32}


def first_order(module, gradient, *args, **keywords):
    """JAX refuses any `edge_order`, even the one that it implements."""
    return gradient(*args, **({} if module.__name__ == "jax" else keywords))


def sides(module, x):
    """What partitioning at place 2 decides."""
    return module.numpy.sort(x[:2], 0), x[2], module.numpy.sort(x[3:], 0)


GROUPS = {
    "reductions": [
        *numpy("sum prod mean max min amax amin ptp var std", X, grad=0),
        *numpy("sum prod max min amax amin", X, (0, 2), keepdims=True, initial=0.5, where=KEPT,
               grad=0),
        *numpy("sum prod", BYTES, 0, promote_integers=False),
        *numpy("sum prod mean var std cumsum cumprod", BYTES, axis=1, dtype=F32),
        *numpy("mean", X, -1, keepdims=True, where=KEPT, grad=0),
        *numpy("var std", X, -1, ddof=1, keepdims=True, where=KEPT, grad=0),
        *numpy("var std", M, 0, mean=M[:1], correction=1, grad=0),
        *numpy("sum mean var", Z, 1, grad=0),
        *numpy("ptp argmax argmin count_nonzero", TIES, axis=1, keepdims=True),
        *numpy("all any", TIES > 1, axis=0, keepdims=True, where=KEPT),
        *numpy("argmax argmin all any count_nonzero", X),
        *numpy("cumsum cumprod", M, grad=0),
        *numpy("cumulative_sum cumulative_prod", M, axis=1, dtype=F32, include_initial=True,
               grad=0),
    ],
    "without NaN": [
        *numpy("nansum nanprod nanmax nanmin", HOLED, 1, keepdims=True, initial=0.5, where=KEPT,
               grad=0),
        *numpy("nansum nanprod nanmean nancumsum nancumprod", HOLED, axis=0, dtype=F32, grad=0),
        *numpy("nanmean", HOLED, 1, keepdims=True, where=KEPT, grad=0),
        *numpy("nanvar nanstd", HOLED, 1, F32, ddof=1, keepdims=True, where=KEPT),
        *numpy("nanvar nanstd", M, 0, mean=M[:1] / 2, grad=0),
        *numpy("nanargmax nanargmin nanmedian", HOLED, axis=1, keepdims=True),
        *numpy("nanmax nanmin nanmean nanvar nanargmax nansum", HOLED[:1], axis=0),
        *numpy("nanquantile nanpercentile", HOLED, FRACTIONS, 1, method="higher", keepdims=True),
    ],
    "statistics": [
        *numpy("median", X, axis=(0, 2), keepdims=True, grad=0),
        *numpy("median", HOLED, axis=0),
        *numpy("quantile percentile", M, FRACTIONS, axis=1, keepdims=True, grad=(0, 1)),
        *(
            case
            for method in ("lower", "higher", "midpoint", "nearest")
            for case in numpy("quantile", V, FRACTIONS, method=method)
        ),
        *numpy("quantile percentile nanquantile nanpercentile", V, FRACTIONS,
               method="inverted_cdf", weights=abs(V)),
        *numpy("average", M, 1, abs(W), returned=True, keepdims=True, grad=(0, 2)),
        *numpy("cov corrcoef", M, grad=0),
        *numpy("cov corrcoef", M, M[:, :2] ** 2, rowvar=False, dtype=F32, grad=(0, 1)),
        *numpy("cov", Z, bias=True, grad=0),
        *numpy("cov", M, ddof=2, fweights=TIES[0] + 1, aweights=abs(W), grad=0),
        *numpy("bincount", TIES[1], W, length=4, grad=1),
        *numpy("bincount", TIES[1], minlength=8, eager=True),
        *numpy("histogram", V, 3, (-1, 2), abs(V), density=True, grad=3),
        *numpy("histogram", M, SORTED),
        *numpy("histogram_bin_edges", V, 3, range=(-1, 2), weights=None),
    ],
    "sequences": [
        *numpy("diff", M, n=2, axis=0, prepend=1.0, append=M[:1], grad=0),
        *numpy("ediff1d", M, to_end=W, to_begin=1.0, grad=0),
        *numpy("gradient", M, 0.5, edge_order=1, grad=0, call=first_order),
        *numpy("gradient", M, np.cumsum(abs(W)), axis=1, grad=0),
        *numpy("trapezoid", M, W, grad=(0, 1)),
        *numpy("trapezoid", M, dx=0.5, axis=0, grad=0),
        *numpy("unwrap", 9 * M, discont=3.0, axis=0, period=4.0, grad=0),
        *numpy("interp", 2 * M, SORTED, V, left=-9, right=9, grad=(0, 1, 2)),
        *numpy("interp", M, V, SORTED, period=1.5, grad=(0, 2), tol=1e-4),
        *numpy("convolve correlate", V, W, mode="same", grad=(0, 1), **EXACT),
        *numpy("convolve correlate", Z[0, :2], Z[1], grad=(0, 1)),
        *numpy("polyadd polysub polymul polyval", W, V, grad=(0, 1)),
        *numpy("polyval", V, W, unroll=2, grad=(0, 1)),
        *numpy("polymul", np.array([0, 1, 2], F32), W, trim_leading_zeros=True, eager=True),
        *numpy("polyder", V, m=2, grad=0),
        *numpy("polyint", W, m=2, k=W[:2], grad=0),
    ],
    "sorting": [
        *numpy("sort", X, axis=1, stable=True, descending=True, grad=0),
        *numpy("sort argsort", HOLED, axis=None),
        *numpy("argsort", TIES, axis=0, stable=True, descending=True, dtype=np.int16),
        *numpy("lexsort", TIES, M, axis=0, call=listed),
        *numpy("partition argpartition", M.T, 2, axis=0, then=sides),
        *numpy("searchsorted", SORTED, M),
        *numpy("searchsorted", V, V, "right", np.argsort(V), method="sort"),
        *numpy("digitize", V, SORTED[::-1], right=True, method="scan"),
        *numpy("isin", TIES, TIES[1], assume_unique=False, invert=True, method="auto"),
    ],
    "shapes that depend on data": [
        *numpy("nonzero flatnonzero argwhere", TIES > 1, size=7, fill_value=-1),
        *numpy("where", TIES > 1, size=3, fill_value=-1),
        *numpy("nonzero flatnonzero argwhere where unique", TIES, eager=True),
        *numpy("unique", TIES, True, True, True, size=6, fill_value=9),
        *numpy("unique", TIES, True, True, True, axis=0, size=2, sorted=True),
        *numpy("unique", HOLED, equal_nan=False, size=12),
    ],
    "segments": [
        *ops("segment_sum segment_max segment_min", M.T, TIES[1], 3, grad=0),
        *ops("segment_prod", W, TIES[1], 3),
        *ops("segment_sum segment_prod segment_max segment_min", W, np.array([0, 1, 3, 7]),
             num_segments=4, indices_are_sorted=True, unique_indices=True, mode="drop", grad=0),
        *ops("segment_sum segment_prod segment_max segment_min", W, TIES[0], 4, bucket_size=2),
        *ops("segment_sum", W, TIES[0], eager=True),
    ],
    "products": [
        *numpy("dot matmul", X, M.T, grad=(0, 1), **EXACT),
        *numpy("inner vecdot tensordot", X, M, grad=(0, 1), **EXACT),
        *numpy("vdot", Z, Z[::-1], grad=(0, 1)),
        *numpy("vdot", M, M, **EXACT),
        *numpy("vecdot", Z, Z[::-1], axis=0, grad=(0, 1)),
        *numpy("tensordot", X, M, axes=((2,), (1,)), grad=(0, 1)),
        *numpy("matvec outer kron", M, W, grad=(0, 1)),
        *numpy("vecmat", Z[0], Z.T, grad=(0, 1)),
        *numpy("cross", M, M.T, axisa=0, axisb=1, axisc=0, grad=(0, 1)),
        *numpy("cross", M, M[::-1], axis=0, grad=(0, 1)),
        *numpy("einsum", "bij,kj,j->kbi", X, M, W, optimize="optimal", grad=(1, 2, 3), **EXACT),
        *numpy("einsum", "...ii->...i", X[..., :3], grad=1),
        *numpy("einsum", M, (0, 1), W, (1,), grad=(0, 2)),
    ],
}  # fmt: skip

test_group = grouped(GROUPS, slow=["statistics", "sequences", "without NaN"])
