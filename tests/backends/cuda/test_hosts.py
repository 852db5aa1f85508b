"""PyTorch and JAX on a real GPU: memory is shared, and streams wait for each other."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp

pytestmark = pytest.mark.slow

SIZE = 1 << 20
CYCLES = 200_000_000
"""Holds a stream up for a tenth of a second."""


@pytest.fixture
def cuda():
    with sw.default_device("cuda"):
        yield sw.devices()[0]


@pytest.fixture
def torch(cuda):
    import torch

    torch.compiler.reset()
    return torch


@pytest.fixture(params=["default", "side"])
def stream(request, torch):
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "side" else None):
        yield


@sw.jit
def slowly(x):
    """`x + 1`, after many products."""
    start = jnp.ones((2048, 2048)) * x[0]
    return x + 1 + 0 * sw.lax.fori_loop(0, 100, lambda _, y: jnp.tanh(y @ y), start)[0, 0]


increment = sw.jit(lambda x: x + 1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "int32"])
def test_pytorch_shares_memory_both_ways(dtype, torch):
    theirs = torch.arange(12, device="cuda").to(getattr(torch, dtype)).reshape(3, 4)
    ours = jnp.from_dlpack(theirs, copy=False)
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.dtype, ours.dtype.name) == (
        theirs.data_ptr(),
        theirs.dtype,
        dtype,
    )
    assert jnp.from_dlpack(theirs.T[1:]).tolist() == theirs.T[1:].tolist()


def test_we_wait_for_pytorch_and_keep_its_memory(torch, stream):
    for number in 1, 2, 3:
        x = torch.zeros(SIZE, device="cuda")
        torch.cuda._sleep(CYCLES)
        ours = jnp.from_dlpack(x.fill_(number))
        y = slowly(ours)
        del x, ours
        torch.full((SIZE,), -1.0, device="cuda")
        assert (np.asarray(y) == number + 1).all()


def test_pytorch_waits_for_us_and_keeps_our_memory(torch, stream):
    for number in 1.0, 2.0, 3.0:
        x = jnp.full(SIZE, number)
        theirs = torch.from_dlpack(slowly(x))
        first = theirs * 2
        torch.cuda._sleep(CYCLES)
        second = theirs * 2
        del theirs
        torch.from_dlpack(x)  # An exchange, at which the pool takes back what was lent.
        reusers = [increment(-x) for _ in range(4)]
        assert (first == 2 * number + 2).all() and second.equal(first)
        del reusers


def test_jax_shares_memory_both_ways(cuda):
    import jax

    theirs = jax.numpy.arange(SIZE, dtype="float32", device=jax.devices("gpu")[0])
    ours = jnp.from_dlpack(theirs, copy=False)
    assert ours.buffer.handle == theirs.unsafe_buffer_pointer()
    back = jax.numpy.from_dlpack(result := slowly(ours))
    assert back.unsafe_buffer_pointer() == result.buffer.handle
    np.testing.assert_array_equal(back * 2, theirs * 2 + 2)
    np.testing.assert_array_equal(sw.from_jax(lambda x: x * 2)(theirs), theirs * 2)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-4), ("bfloat16", 3e-2)])
def test_a_compiled_transformer_layer_matches_eager_code(dtype, error, torch, stream):
    options = {"device": "cuda", "dtype": getattr(torch, dtype)}
    layer = torch.nn.TransformerEncoderLayer(128, 2, 256, 0.0, "gelu", batch_first=True, **options)
    compiled = torch.compile(layer, backend="stepwell", fullgraph=True)
    for _ in range(4):  # Later calls replay graphs.
        torch.cuda._sleep(CYCLES)
        x, cotangent = torch.randn(2, 4, 48, 128, **options)
        outputs = compiled(x), layer(x)
        results = [(y, *torch.autograd.grad(y, layer.parameters(), cotangent)) for y in outputs]
        assert all((a - b).norm() < error * b.norm() for a, b in zip(*results, strict=True))


def test_compiled_code_takes_any_tensor(torch):
    def function(x, factor):
        return (x * factor).T, factor + 1, torch.dropout(x, 0.5, True).count_nonzero() < x.numel()

    grid, factor = torch.randn(40, 41, device="cuda"), torch.tensor(3.0)
    for x in grid, grid[1:], grid[:, :3]:
        compiled = torch.compile(function, backend="stepwell", dynamic=False)
        torch.testing.assert_close(compiled(x, factor), function(x, factor))
