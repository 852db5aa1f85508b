"""The structural functions of `lax`, against JAX."""

import numpy as np

from tests.frontend.library.cases import grouped, listed, normal, rows_of

lax = rows_of("lax.")

V, M, X = normal(5), normal(4, 5), normal(2, 3, 4)
TIES = np.array([[3, 1, 3, 0, 7], [1, 1, 5, 0, 1]], np.int32)
CORNERS, BEHIND = np.array([[1, 2], [3, 9], [0, 0]], np.int32), np.array(-2, np.int32)
LONELY = np.array([-np.inf] * 70 + [np.nan, -np.inf, 3], np.float32)
EXACT = {"precision": "highest", "preferred_element_type": np.float32}
PROMISES = {"indices_are_sorted": False, "unique_indices": True}
STRICT = {"allow_negative_indices": False}


def gathering(module, gather, x, corners, **keywords):
    numbers = module.lax.GatherDimensionNumbers((1,), (0,), (0, 1))
    return gather(x, corners, numbers, (1, 2), **keywords)


def scattering(module, scatter, *arrays, **keywords):
    return scatter(*arrays, module.lax.ScatterDimensionNumbers((1,), (0,), (0, 1)), **keywords)


def step(carry, x):
    return carry * x + 1, carry - x


def affine(first, second):
    return first[0] * second[0], first[1] * second[0] + second[1]


def scanning_pairs(module, scan, a, b, **keywords):
    return scan(affine, (a, b), **keywords)


def pooling(module, reduce_window, x, **keywords):
    return reduce_window(x, 0.0, module.lax.add, (2, 2), (1, 2), "VALID", **keywords)


def as_table(module, rows):
    return np.array(rows, np.int32)


GROUPS = {
    "movement": [
        *lax("iota", np.int8, 5),
        *lax("broadcasted_iota", np.float32, (2, 3), 1),
        *lax("full", (2, 3), 1.5, dtype=np.float16),
        *lax("full_like", M, 2, dtype=np.int8, shape=(3,)),
        *lax("broadcast", V, (2, 1), grad=0),
        *lax("broadcast_in_dim", M, (4, 2, 5), (0, 2), grad=0),
        *lax("broadcast_shapes", (2, 1), (3,), then=lambda m, shape: np.zeros(shape, bool)),
        *lax("reshape", X, (6, 4), dimensions=(2, 0, 1), grad=0),
        *lax("collapse", X, 0, stop_dimension=2, grad=0),
        *lax("expand_dims rev", X, (0, 2), grad=0),
        *lax("squeeze", X[:1], (0,), grad=0),
        *lax("transpose", X, (1, 2, 0), grad=0),
        *lax("concatenate", M, -M, dimension=1, call=listed, grad=(0, 1)),
        *lax("split", M, (2, 0, 3), axis=1, grad=0),
        *lax("pad", M, np.array(9, np.float32), [(1, -1, 1), (0, 2, 0)], grad=(0, 1)),
    ],
    "slices": [
        *lax("slice", X, (0, 1, 0), (2, 3, 4), strides=(1, 1, 2), grad=0),
        *lax("slice_in_dim", X, -3, None, stride=2, axis=2, grad=0),
        *lax("index_in_dim", X, -1, axis=1, keepdims=False, grad=0),
        *lax("dynamic_slice", M, CORNERS[1], (2, 2), grad=0, **STRICT),
        *lax("dynamic_slice_in_dim", M, BEHIND, 2, axis=1, allow_negative_indices=True, grad=0),
        *lax("dynamic_index_in_dim", M, BEHIND, axis=1, keepdims=False, grad=0, **STRICT),
        *lax("dynamic_update_slice", M, X[0, :2], CORNERS[0], grad=(0, 1), **STRICT),
        *lax("dynamic_update_slice_in_dim", M, -M[:2], BEHIND, 0, grad=(0, 1), **STRICT),
        *lax("dynamic_update_index_in_dim", M, V, BEHIND, 0, grad=(0, 1), **STRICT),
        *lax("gather", M, CORNERS, call=gathering, grad=0),
        *lax("gather", M, CORNERS, call=gathering, mode="clip", grad=0),
        *lax("gather", M, CORNERS, call=gathering, mode="fill", fill_value=7, grad=0, **PROMISES),
        *lax("scatter scatter_add scatter_mul scatter_min scatter_max", M, CORNERS, M[1:, :2],
             call=scattering, mode="drop", grad=(0, 2), **PROMISES),
        *lax("scatter_add", M, CORNERS, M[1:, :2], call=scattering, mode="clip", grad=(0, 2)),
    ],
    "reductions": [
        *lax("reduce_sum reduce_prod reduce_max reduce_min", X, (0, 2), grad=0),
        *lax("reduce_and reduce_or reduce_xor", TIES, (0,)),
        *lax("argmax argmin", TIES, 1, np.int16),
        *lax("cumsum cumprod cummax cummin cumlogsumexp", M, axis=1, reverse=True, grad=0),
        *lax("associative_scan", M, -M, reverse=True, axis=1, call=scanning_pairs, grad=(0, 1)),
        *lax("sort", TIES, M[:2], M[2:], dimension=1, is_stable=True, num_keys=2, call=listed,
             grad=(1, 2)),
        *lax("sort_key_val", TIES, M[:2], dimension=0, is_stable=True, grad=1),
        *lax("top_k", M, 2, axis=0, grad=0),
        *lax("top_k", TIES, 3),
        *lax("top_k", normal(101, 2).round(), 5, axis=0, grad=0),
        *lax("top_k", LONELY, 4),
        *lax("top_k", LONELY > 0, 2),
        *lax("dot", X[0], M, grad=(0, 1), **EXACT),
        *lax("dot", M, M, dimension_numbers=(((0,), (0,)), ((), ())), grad=(0, 1)),
        *lax("dot_general", X, X, (((2,), (2,)), ((1,), (1,))), grad=(0, 1), **EXACT),
        *lax("batch_matmul", X, X.mT, precision="highest", grad=(0, 1)),
    ],
    "windows": [
        *lax("reduce_window", M, base_dilation=(2, 1), window_dilation=(1, 2), call=pooling,
             grad=0),
        *lax("conv_general_dilated", X, X, (1,), "SAME", **EXACT),
        *lax("conv_with_general_padding", X, X, (1,), [(1, 2)], None, None, **EXACT),
        *lax("conv_dimension_numbers", X.shape, X.shape, ("NWC", "WIO", "NCW"), then=as_table),
        *lax("padtype_to_pads", (7, 8), (3, 4), (2, 2), "SAME", then=as_table),
    ],
    "control flow": [
        *lax("cond", np.array(False), lambda x: x * x, lambda x: -x, V, grad=3),
        *lax("switch", np.array(9, np.int32), [abs, lambda x: x * x], V, grad=2),
        *lax("scan", step, V, M, length=4, reverse=True, unroll=2, grad=(1, 2)),
        *lax("fori_loop", 1, 4, lambda i, x: x * x / i, V, unroll=2, grad=3),
        *lax("while_loop", lambda x: abs(x).sum() < 50, lambda x: 2 * x, V),
        *lax("map", lambda row: row * row.sum(), M, batch_size=3, grad=1),
    ],
}  # fmt: skip

test_group = grouped(GROUPS)
