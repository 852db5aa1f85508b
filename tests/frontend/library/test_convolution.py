"""Convolutions, pooling and resizing, against JAX."""

import numpy as np
import pytest

import stepwell as sw
from stepwell import lax
from tests.frontend.library.cases import Case, normal, table

IMAGE, FILTERS = normal(2, 4, 7, 6), normal(6, 4, 3, 2)
TIES = np.round(normal(2, 7, 6))


def conv(name, *args, **keywords):
    return Case(f"lax.{name}", *args, grad=(0, 1), tol=1e-4, **keywords)


def pool(x, init, combine, *args, **keywords):
    def call(module, function, x, *args, **keywords):
        return function(x, init, getattr(module.lax, combine), *args, **keywords)

    return Case("lax.reduce_window", x, *args, call=call, **keywords)


def argmax_pool(module, function, x):
    def later(a, b):
        return module.tree.map(lambda p, q: module.numpy.where(b[0] > a[0], q, p), a, b)

    return function((x, module.numpy.arange(9)), (-np.inf, -1), later, (3,), (2,), "SAME")


CASES = [
    conv("conv", IMAGE, FILTERS, (2, 1), "SAME"),
    conv("conv", normal(2, 3, 9), normal(4, 3, 4), (3,), "VALID", precision="highest", slow=True),
    conv("conv", normal(1, 2, 4, 5, 3), normal(3, 2, 2, 2, 2), (1, 2, 1), "SAME_LOWER", slow=True),
    conv("conv_with_general_padding", IMAGE, FILTERS, (1, 2), [(2, -1), (0, 3)], (2, 1), (1, 2)),
    conv(
        "conv_general_dilated", normal(2, 7, 6, 4), normal(2, 3, 2, 6), (1, 2), "SAME",
        rhs_dilation=(2, 1), dimension_numbers=("NHWC", "WHIO", "CHNW"), feature_group_count=2,
    ),
    conv("conv_general_dilated", IMAGE, FILTERS, (1, 1), "VALID", batch_group_count=2, slow=True),
    conv(
        "conv_general_dilated", IMAGE, normal(8, 1, 3, 3), (2, 2), "SAME", feature_group_count=4,
        slow=True,
    ),
    Case(
        "lax.conv", (IMAGE * 20).astype(np.int8), (FILTERS * 20).astype(np.int8), (1, 1), "VALID",
        preferred_element_type=np.int32,
    ),
    conv(
        "conv_general_dilated", IMAGE, FILTERS, (2, 1), [(1, 1), (0, 2)], lhs_dilation=(3, 2),
        precision="highest", slow=True,
    ),
    Case(
        "lax.conv_transpose", normal(2, 4, 3, dtype="f2"), normal(3, 3, 2, dtype="f2"), (2,),
        "SAME", precision="highest", preferred_element_type=np.float32, slow=True,
    ),
    conv("conv_transpose", normal(2, 4, 3, 2), normal(3, 2, 2, 3), (2, 3), "SAME"),
    conv(
        "conv_transpose", normal(2, 4, 2), normal(2, 3, 2), (4,), "VALID", rhs_dilation=(2,),
        transpose_kernel=True, slow=True,
    ),
    *[
        conv(
            "conv_transpose", normal(2, 3, 5), normal(4, 3, 3), (2,), [(1, 0)], slow=True,
            dimension_numbers=("NCH", "OIH", "NCH"), use_consistent_padding=consistent,
        )
        for consistent in (False, True)
    ],
    pool(TIES, -np.inf, "max", (1, 3, 2), (1, 2, 1), "SAME", grad=0),
    pool(TIES, np.inf, "min", (1, 2, 2), (1, 2, 2), [(0, 0), (1, 0), (0, 1)], grad=0, slow=True),
    pool(TIES, 0.0, "add", (1, 2, 3), (1, 1, 2), "VALID", (1, 2, 1), (1, 1, 2), grad=0),
    pool(TIES, 0.5, "max", (2, 1, 2), slow=True),
    pool(TIES.astype(np.int32), 1, "mul", (1, 2, 2), (1, 1, 1), padding="SAME", slow=True),
    pool(TIES > 0, False, "bitwise_or", (1, 2, 2), slow=True),
    Case("lax.reduce_window", normal(9), call=argmax_pool),
    Case("image.resize", normal(5, 9, 2), (8, 4, 2), "bilinear", grad=0),
    Case("image.resize", np.arange(35).reshape(5, 7), (12, 3), "nearest"),
    *[
        Case("image.resize", normal(5, 9), (7, 4), method, antialias=smooth, grad=0, slow=True)
        for method, smooth in [
            ("linear", False), ("cubic", True), ("lanczos3", False), ("lanczos5", True),
        ]
    ],
]  # fmt: skip

test_table = table(CASES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lax.conv(IMAGE, normal(6, 3, 3, 2), (1, 1), "SAME"), "4 features .* 3 input"),
        (lambda: lax.conv(IMAGE, FILTERS, (1,), "SAME"), "must be 2 positive numbers"),
        (lambda: lax.conv(IMAGE, FILTERS, (1, 1), "FULL"), "got 'FULL'"),
        (lambda: lax.conv(IMAGE, FILTERS, (1, 1), [(1, 1)]), "must be 2 pairs"),
        (lambda: lax.conv_general_dilated(IMAGE, FILTERS, (1, 1), "SAME", (2, 2)), "no meaning"),
        (
            lambda: lax.conv_transpose(IMAGE, FILTERS, (1, 1), "SAME", None, ("NHWC",) * 3),
            "not three layouts",
        ),
        (lambda: lax.reduce_window(IMAGE, 0.0, lax.add, (2, 2)), "must be 4 positive numbers"),
        (lambda: sw.image.resize(IMAGE, (3, 3), "linear"), "another rank"),
        (lambda: sw.image.resize(IMAGE, IMAGE.shape, "smooth"), "got 'smooth'"),
    ],
)
def test_mistakes_are_named(reference, call, message):
    with pytest.raises(ValueError, match=message):
        call()
