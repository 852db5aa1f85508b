"""Products of small integers, in code that NumPy runs too, and inputs that reach their limits."""

import numpy as np


def _wide(x):
    return x.astype("i4")


def _centred(a, b):
    return (_wide(a) - _wide(a[..., :1])) @ (_wide(b) - _wide(b[..., 1:2, :]))


def _through_views(a, b):
    return (_wide(a) - _wide(a[2, 0, 3])).transpose(1, 0, 2).reshape(17, -1) @ _wide(b)


def _plain(a, b):
    return _wide(a) @ _wide(b)


# For each: the function, the types and the shapes of its arguments, and whether it has quads.
PRODUCTS = {
    "matching": (_plain, "u1 i1", [(16, 16), (16, 16)], True),
    "exchanged": (_plain, "i1 u1", [(37, 131), (131, 19)], True),
    "unsigned": (lambda a, b: a.astype("u4") @ b.astype("u4"), "u1 u1", [(20, 18), (18, 21)], True),
    "constant-zero": (
        lambda a, b: (_wide(a) - 200) @ -_wide(b),
        "u1 i1",
        [(16, 33), (33, 16)],
        True,
    ),
    "zero-points": (_centred, "u1 i1", [(37, 131), (131, 19)], True),
    "batched": (_centred, "i1 u1", [(3, 18, 22), (3, 22, 17)], True),
    "views": (_through_views, "u1 i1", [(3, 17, 10), (30, 16)], True),
    "zeros-along-the-sum": (
        lambda a, b: (_wide(a) - _wide(a[0])) @ _wide(b),
        "u1 i1",
        [(16, 20), (20, 16)],
        False,
    ),
    "halves": (_plain, "i2 i2", [(17, 35), (35, 18)], False),
}


def arguments(name):
    """Random elements, but for a first row and a first column that give the extreme sum."""
    rng, (_, dtypes, shapes, _) = np.random.default_rng(0), PRODUCTS[name]
    arrays = []
    for dtype, shape, first in zip(
        dtypes.split(), shapes, (np.s_[..., 0, :], np.s_[..., 0]), strict=True
    ):
        limits = np.iinfo(dtype)
        arrays.append(rng.integers(limits.min, limits.max + 1, shape, dtype))
        arrays[-1][first] = limits.min or limits.max
    return arrays
