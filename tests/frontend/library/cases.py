"""The harness of the library's tables. A table is a list of cases, and its module ends with

    test_table = table(CASES)

which compares each case, and its gradient, with JAX on each of `--devices`.
"""

import operator
import zlib

import jax
import numpy as np
import pytest

import stepwell as sw


def normal(*shape, dtype=np.float32, seed=0):
    """Repeatable normal numbers, real or complex."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


class Case:
    """One call: `Case("numpy.sum", x, axis=0, grad=0)`.

    `name` is a path below `stepwell` and `jax`. NumPy arrays among `args` are traced; other
    arguments, and all keywords but these, are passed as they are:

    grad    the positions of the arguments whose gradients are compared too
    tol     the relative tolerance, and `atol` the absolute one, which defaults to the same
    then    `then(module, result)` is compared instead, where a result is not unique
    call    `call(module, function, *args, **keywords)` stands in for the plain call
    eager   the call is not jitted, because the result's shape depends on data
    slow    the case is left out of the fast suite
    """

    def __init__(
        self, name, /, *args, grad=(), tol=1e-5, atol=None, then=None, call=None, eager=False,
        slow=False, **keywords,
    ):  # fmt: skip
        self.name, self.args, self.keywords = name, args, keywords
        self.grad = (grad,) if isinstance(grad, int) else tuple(grad)
        self.tolerances = {"rtol": tol, "atol": tol if atol is None else atol}
        self.then, self.call, self.eager, self.slow = then, call, eager, slow
        self._expected = None

    def __str__(self):
        def show(x):
            is_array = isinstance(x, np.ndarray)
            return f"{x.dtype}{list(x.shape)}" if is_array else getattr(x, "__name__", str(x))[:24]

        parts = [*map(show, self.args), *(f"{k}={show(x)}" for k, x in self.keywords.items())]
        return "".join(f"{self.name}({','.join(parts)})".split())

    def run(self, module):
        """The result, and the gradients of a weighted sum of it, from one executable."""
        function = operator.attrgetter(self.name)(module)

        def apply(arrays):
            args = [arrays.get(i, x) for i, x in enumerate(self.args)]
            if self.call:
                result = self.call(module, function, *args, **self.keywords)
            else:
                result = function(*args, **self.keywords)
            return self.then(module, result) if self.then else result

        def program(arrays):
            if not self.grad:
                return apply(arrays)

            def loss(chosen):
                result = apply(arrays | chosen)
                leaves = [y for y in module.tree.leaves(result) if y.dtype.kind not in "biu"]
                terms = [(y * normal(*y.shape, dtype=y.dtype, seed=1)).real.sum() for y in leaves]
                return sum(terms), result

            return module.grad(loss, has_aux=True)({i: arrays[i] for i in self.grad})[::-1]

        arrays = {i: x for i, x in enumerate(self.args) if isinstance(x, np.ndarray)}
        return program(module.device_put(arrays)) if self.eager else module.jit(program)(arrays)

    def expected(self):
        if self._expected is None:
            self._expected = self.run(jax)
        return self._expected


def table(cases):
    """The test of a list of cases."""
    marked = [pytest.param(c, id=str(c), marks=[pytest.mark.slow] * c.slow) for c in cases]

    @pytest.mark.parametrize("case", marked)
    def test_table(device, assert_same, case):
        assert_same(case.run(sw), case.expected(), **case.tolerances)

    return test_table
