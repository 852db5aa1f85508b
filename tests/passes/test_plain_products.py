"""Which kernels `mark-products` describes. tests/backends/gpu/test_cublas.py runs them."""

import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends import plan
from stepwell.backends.cuda.capabilities import CUDA
from stepwell.backends.webgpu.capabilities import WEBGPU
from stepwell.dialects.context import parse, to_text
from stepwell.dialects.kernel.product import Matrix, PlainProduct
from stepwell.passes.pipelines import lower


def products(f, *shapes, dtype="float32", target=CUDA):
    module = parse(sw.jit(f).lower(*(sw.ShapeDtypeStruct(x, dtype) for x in shapes)).as_text())
    lower(module, target)
    kernels = plan.kernels(parse(to_text(module)))
    return [op.product.data for op in kernels if op.product.data.matrices]


def test_a_product_is_described_to_the_end_of_the_pipeline():
    found = products(lambda a, b: a[:, 2:] @ b.mT, (3, 34, 48), (3, 16, 48), dtype="bfloat16")
    left = Matrix(0, "bf16", 2 * 48, 34 * 48, 48, 1)
    right, result = Matrix(1, "bf16", 0, 16 * 48, 1, 48), Matrix(2, "bf16", 0, 32 * 16, 16, 1)
    assert found == [PlainProduct((left, right, result), 3, 32, 16, 48)]


NOT_PLAIN = {
    "consumer": lambda a, b: jnp.tanh(a @ b),
    "producer": lambda a, b: -a @ b,
    "sum": lambda a, b: a @ b + b @ a,
    "second-result": lambda a, b: (c := a @ b, c + 1),
    "narrowed": lambda a, b: (a @ b).astype("float16"),
    "to-integers": lambda a, b: (a @ b).astype("int32"),
    "result-s-bits": lambda a, b: (a @ b).astype("int32").view("float32"),
    "integers": lambda a, b: a.view("int32") @ b.view("int32"),
    "reversed": lambda a, b: a[::-1] @ b,
    "strided": lambda a, b: a[::2, ::2] @ b[::2],
    "padded": lambda a, b: jnp.pad(a, ((0, 3), (0, 0))) @ b,
    "vector": lambda a, b: a @ b[0],
}


@pytest.mark.parametrize("case", NOT_PLAIN)
def test_a_kernel_that_does_anything_else_is_not(case):
    assert not products(NOT_PLAIN[case], (32, 32), (32, 32))


def test_a_target_without_a_library_has_no_descriptions():
    assert not products(jnp.matmul, (32, 32), (32, 32), target=WEBGPU)
