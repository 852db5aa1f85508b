"""StableHLO as text."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import stepwell as sw
from stepwell.frontend.importers.errors import CorruptModelError

X = np.array([1, -2, 3], np.float32)
GENERIC = """
"func.func"() <{sym_name = "main"}> ({
^bb0(%x: tensor<3xf32>):
  %0 = "stablehlo.constant"() <{value = dense<[0xFF800000, 0.0, 4.0]> : tensor<3xf32>}>
    : () -> tensor<3xf32>
  %1 = "stablehlo.maximum"(%x, %0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  "func.return"(%1) : (tensor<3xf32>) -> ()
}) : () -> ()"""


def test_the_generic_form_needs_no_jax():
    script = (
        "import sys; sys.modules['jax'] = None; import stepwell as sw\n"
        "with sw.default_device('reference'):\n"
        "    print(sw.stablehlo.load(sys.stdin.read())([1.0, -2.0, 3.0])[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=GENERIC, text=True)
    assert output == "[1. 0. 4.]\n"


def test_the_pretty_form_is_read_and_differentiated(reference, assert_same):
    def function(x):
        return jax.nn.logsumexp(x * x)

    loaded = sw.stablehlo.load(jax.jit(function).lower(X).as_text(debug_info=True))
    assert_same(sw.grad(lambda x: loaded(x)[0])(X), jax.grad(function)(X))


def test_a_file_saved_on_windows_reads_the_same(reference):
    (y,) = sw.stablehlo.load("\ufeff" + GENERIC.replace("\n", "\r\n"))(X)
    assert y.tolist() == [1, 0, 4]


def test_arguments_are_checked(reference):
    with pytest.raises(TypeError, match=r"argument 0 must be float32\[3\], got float32\[2\]"):
        sw.stablehlo.load(GENERIC)(X[:2])


def test_every_truncated_text_is_called_corrupt(reference):
    for length in range(len(GENERIC)):
        with pytest.raises(CorruptModelError, match="invalid StableHLO"):
            sw.stablehlo.load(GENERIC[:length])


@pytest.mark.parametrize(
    ("right", "wrong"), [("(%x, %0)", "(%x, %7)"), (", 4.0]", "]"), ("-> tensor<3", "-> tensor<4")]
)
def test_an_op_that_does_not_fit_is_called_corrupt(right, wrong, reference):
    with pytest.raises(CorruptModelError, match="invalid StableHLO"):
        sw.stablehlo.load(GENERIC.replace(right, wrong))(X)
