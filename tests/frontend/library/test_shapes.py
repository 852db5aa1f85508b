"""Making, moving, joining and indexing arrays, against JAX."""

import numpy as np

from tests.frontend.library.cases import grouped, listed, normal, rows_of

numpy = rows_of("numpy.")

V, M, X = normal(6), normal(3, 4), normal(2, 3, 4)
PICKS = np.array([[2, -1, 0, 9], [1, 1, -3, 0], [0, 2, 2, 1]], np.int32)
I8, F16 = np.int8, np.float16
START, STOP = np.array([1, 2], np.float32), np.array(50, np.float32)


def as_text(module, result):
    """Makes an answer that is no array comparable."""
    return np.frombuffer(str(result).encode(), np.uint8)


def limits(module, info):
    return as_text(module, (info.bits, info.min, info.max, info.dtype))


def choosing(module, select, x, y, **keywords):
    return select([x > 0.5, y > 0], [x, y], **keywords)


def blocks(module, block, x, y):
    return block([[x, y], [y[:1], x[:1]]])


def vectorised(module, vectorize, x, y, **keywords):
    return vectorize(lambda a, b, power: (a @ b) ** power, **keywords)(x, y, 2)


def mirrored(vector, widths, axis, options):
    return vector.at[: widths[0]].set(-vector[widths[0]])


GROUPS = {
    "creation": [
        *numpy("zeros ones empty", (2, 3)),
        *numpy("zeros ones empty identity", 3, dtype=I8),
        *numpy("full", (2, 6), V, dtype=F16, grad=1, tol=1e-3),
        *numpy("zeros_like ones_like empty_like copy", M, grad=0),
        *numpy("zeros_like ones_like empty_like", M, dtype=I8, shape=(2,)),
        *numpy("full_like", M, 2.5, dtype=F16, shape=(1, 2)),
        *numpy("array", M, dtype=F16, copy=True, order="K", ndmin=3, grad=0, tol=1e-3),
        *numpy("array asarray", V, -V, call=listed, grad=(0, 1)),
        *numpy("asarray", [[1, 2.5]], dtype=I8, order="K", copy=True),
        *numpy("copy", M, order="K"),
        *numpy("astype", 9 * M, I8, copy=True),
        *numpy("arange", 5),
        *numpy("arange", 9, -2, -2.5, dtype=F16),
        *numpy("eye tri", 3, M=4, k=-1, dtype=I8),
        *numpy("linspace", START, STOP, 5, False, True, axis=1, grad=(0, 1)),
        *numpy("linspace", -3, 10, 7, dtype=np.int32),
        *numpy("logspace", START, 3.0, 4, False, 2.0, np.float32, -1, grad=0),
        *numpy("geomspace", START, STOP, 4, False, np.float32, -1, grad=(0, 1)),
        *numpy("geomspace", -1, -1000, 4),
        *numpy("bartlett blackman hamming hanning", 7),
        *numpy("bartlett hanning", 1),
        *numpy("meshgrid", V, V[:2], V[:3], grad=(0, 1)),
        *numpy("meshgrid", V, V[:2], copy=True, sparse=True, indexing="ij"),
        *numpy("indices", (2, 3)),
        *numpy("indices", (2, 3), I8, sparse=True),
        *numpy("ix_", PICKS[0], PICKS[1]),
        *numpy("diag_indices", 3, ndim=3),
        *numpy("diag_indices_from", M[:, :3]),
        *numpy("tril_indices triu_indices", 3, k=1, m=4),
        *numpy("fromfunction", lambda i, j: 2 * i + j, (2, 3), dtype=int),
        *numpy("frombuffer", bytes(range(12)), np.uint16, count=3, offset=2),
        *numpy("from_dlpack", M, copy=True, eager=True),
    ],
    "questions": [
        *numpy("shape ndim size isscalar iscomplexobj isrealobj", X, then=as_text),
        *numpy("size", X, axis=-1, then=as_text),
        *numpy("isscalar", 2.0, then=as_text),
        *numpy("broadcast_shapes", (2, 1, 3), (4, 1), then=as_text),
        *numpy("promote_types result_type can_cast", np.uint8, I8, then=as_text),
        *numpy("can_cast", np.float32, F16, casting="same_kind", then=as_text),
        *numpy("result_type", PICKS, 2.0, then=as_text),
        *numpy("issubdtype", "bfloat16", np.floating, then=as_text),
        *numpy("isdtype", np.uint8, ("real floating", "integral"), then=as_text),
        *numpy("finfo", "bfloat16", then=limits),
        *numpy("iinfo", I8, then=limits),
        *numpy("array_equal array_equiv allclose", M, M),
        *numpy("array_equal array_equiv", np.ones((2, 3), I8), np.ones(3, I8)),
        *numpy("array_equal", V * np.nan, V * np.nan, equal_nan=True),
    ],
    "movement": [
        *numpy("ravel transpose matrix_transpose flip fliplr flipud rot90 unstack", X, grad=0),
        *numpy("atleast_1d atleast_2d atleast_3d", STOP, V, M, grad=(0, 1, 2)),
        *numpy("ravel", X, order="F", grad=0),
        *numpy("reshape", X, (4, -1), order="F", copy=True, grad=0),
        *numpy("resize", M, (3, 5), grad=0),
        *numpy("transpose permute_dims", X, (1, 2, 0), grad=0),
        *numpy("swapaxes moveaxis", X, 0, -1, grad=0),
        *numpy("expand_dims flip", X, axis=(0, -1), grad=0),
        *numpy("squeeze", X[:1, :, :1], axis=-1, grad=0),
        *numpy("unstack", M, axis=1, grad=0),
        *numpy("rot90", X, k=3, axes=(2, 0), grad=0),
        *numpy("roll", X, 5, grad=0),
        *numpy("roll", X, np.array([-1, 6], np.int32), axis=(1, 2), grad=0),
        *numpy("broadcast_to", M, (2, 3, 4), grad=0),
        *numpy("broadcast_arrays", X[:, :1], M, grad=(0, 1)),
        *numpy("tile", M, (2, 1, 2), grad=0),
        *numpy("repeat", M, 2, grad=0),
        *numpy("repeat", M, np.array([2, 0, 3], np.int32), 0, total_repeat_length=6, grad=0),
        *numpy("diag diagflat", V, k=-1, grad=0),
        *numpy("diag tril triu", M, k=1, grad=0),
        *numpy("diagonal trace", X, offset=-1, axis1=2, axis2=1, grad=0),
        *numpy("trace", PICKS, dtype=np.float32),
        *numpy("vander", V, N=4, increasing=True, grad=0),
    ],
    "joining": [
        *numpy("concatenate concat stack", M, -M, axis=1, call=listed, grad=(0, 1)),
        *numpy("concatenate stack hstack vstack dstack", M, M, dtype=F16, call=listed),
        *numpy("hstack vstack dstack column_stack", V, -V, call=listed, grad=(0, 1)),
        *numpy("block", M, -M, call=blocks, grad=(0, 1)),
        *numpy("append", M, V, grad=(0, 1)),
        *numpy("append", X, M[None], axis=0, grad=(0, 1)),
        *numpy("split", X, (1, 3), axis=-1, grad=0),
        *numpy("array_split", X, 3, axis=2, grad=0),
        *numpy("hsplit vsplit dsplit", normal(2, 4, 2), 2, grad=0),
        *numpy("delete", M, np.int32(-1), 1, assume_unique_indices=True, grad=0),
        *numpy("delete", V, slice(1, None, 2), grad=0),
        *numpy("insert", M, slice(3, 0, -2), M[:, :2], axis=1, grad=(0, 2)),
        *numpy("trim_zeros", np.array([0, 0, 1, 0, 2, 0], I8), trim="f", eager=True),
        *numpy("trim_zeros", np.pad(M, 1), axis=1, eager=True),
    ],
    "padding": [
        *numpy("pad", M, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4)), grad=0),
        *(
            case
            for mode in ("edge", "reflect", "symmetric", "wrap", "empty")
            for case in numpy("pad", M, ((1, 0), (2, 7)), mode=mode, grad=0)
        ),
        *numpy("pad", V, 8, "reflect", reflect_type="odd", grad=0),
        *numpy("pad", M, 2, "linear_ramp", end_values=(1, -1), grad=0),
        *(
            case
            for mode in ("maximum", "minimum", "mean", "median")
            for case in numpy("pad", V, (1, 2), mode, stat_length=3, grad=0)
        ),
        *numpy("pad", M, 1, mirrored, grad=0),
    ],
    "indexing": [
        *numpy("take", M, PICKS, grad=0),
        *numpy("take", M, PICKS, axis=1, fill_value=7, grad=0),
        *numpy("take", M, PICKS, axis=0, mode="wrap", grad=0),
        *numpy("take", V, np.arange(3), unique_indices=True, indices_are_sorted=True, grad=0),
        *numpy("take_along_axis", M, PICKS, axis=0, mode="clip", grad=0),
        *numpy("take_along_axis", M, PICKS, fill_value=7, wrap_negative_indices=False, grad=0),
        *numpy("put_along_axis", M, PICKS[:1], -M[:1], 0, False, mode="drop", grad=(0, 2)),
        *numpy("fill_diagonal", M, V[:2], wrap=False, inplace=False, grad=(0, 1)),
        *numpy("choose", PICKS, M, mode="clip", grad=1),
        *numpy("select", M, M[::-1], default=3, call=choosing, grad=(0, 1)),
        *numpy("piecewise", V, V[None] > 0, [lambda x: x * x, 2.0], grad=0),
        *numpy("compress", V[:4] > 0, M, axis=1, size=3, fill_value=9, grad=1),
        *numpy("extract", M > 0, M, size=9, fill_value=9, grad=1),
        *numpy("unravel_index", PICKS, (2, 4)),
        *numpy("ravel_multi_index", tuple(PICKS[:2]), (3, 4), "wrap", "F", dtype=np.int16),
        *numpy("apply_along_axis", lambda v: v[:2] * v.sum(), 1, X, grad=2),
        *numpy("apply_over_axes", lambda x, axis: x.sum(axis), X, (0, 2), grad=1),
        *numpy("vectorize", X, M, excluded={2}, signature="(n),(n)->()", call=vectorised, grad=0),
    ],
}

test_group = grouped(GROUPS)
