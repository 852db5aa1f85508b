"""Fourier transforms, against JAX and against NumPy in double precision."""

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from tests.frontend.library.cases import grouped, normal, rows_of

fft = rows_of("numpy.fft.")

REAL, COMPLEX = normal(3, 4, 6), normal(3, 4, 6, dtype=np.complex64)


PLANE = {"s": (5, 3), "axes": (2, 0), "norm": "ortho"}

GROUPS = {
    "one axis": [
        *fft("fft ifft irfft hfft", COMPLEX, n=7, axis=0, norm="ortho", grad=0),
        *fft("rfft ihfft", REAL, n=5, axis=1, norm="forward", grad=0),
        *fft("fft rfft irfft", REAL),
        *fft("fft", np.arange(5, dtype=np.int32), n=1),
        *fft("fft", normal(0, 4)),
        *fft("fftfreq rfftfreq", 7),
        *fft("fftfreq rfftfreq", 8, d=0.25, dtype=np.float16, tol=1e-3),
        *fft("fftshift ifftshift", REAL, grad=0),
        *fft("fftshift ifftshift", REAL, axes=0),
    ],
    "several axes": [
        *fft("fft2 ifft2 irfft2 fftn ifftn irfftn", COMPLEX, grad=0, **PLANE),
        *fft("rfft2 rfftn", REAL, grad=0, **PLANE),
        *fft("fftn irfftn", COMPLEX),
    ],
    "a large prime": fft("fft", normal(2, 263, dtype=np.complex64), norm="ortho", grad=0),
}

test_group = grouped(GROUPS, slow=["a large prime"])


@pytest.mark.slow
@pytest.mark.parametrize("n", [2, 97, 360, 1031, 37 * 64, 1 << 16])
def test_any_length_is_accurate(device, n):
    x = normal(n, 2, dtype=np.complex64)
    expected = np.fft.fft(x.astype(complex), axis=0)
    error = np.linalg.norm(np.asarray(jnp.fft.fft(x, axis=0)) - expected)
    assert error < 5e-7 * np.linalg.norm(expected)


@pytest.mark.parametrize("n", [2, 70, 96, 1030])
def test_real_transforms_in_double_precision(reference, n):
    x = normal(2, n, 3, dtype=np.float64)
    with sw.enable_x64(True):
        spectrum = jnp.fft.rfft(x, axis=1)
        np.testing.assert_allclose(spectrum, np.fft.rfft(x, axis=1), atol=1e-12)
        np.testing.assert_allclose(jnp.fft.irfft(spectrum, axis=1), x, atol=1e-13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jnp.fft.rfft(COMPLEX), "expected real numbers"),
        (lambda: jnp.fft.fft(REAL, norm="unit"), "got 'unit'"),
        (lambda: jnp.fft.fft(REAL, n=-1), r"to lengths \[-1\]"),
        (lambda: jnp.fft.fftn(REAL, s=(2,), axes=(0, 1)), r"axes \(0, 1\)"),
        (lambda: jnp.fft.fft2(REAL, axes=(0,)), "expected two axes"),
        (lambda: jnp.fft.fftn(REAL, axes=(0, 0)), "repeated"),
    ],
)
def test_errors(reference, call, message):
    with pytest.raises(ValueError, match=message):
        call()
