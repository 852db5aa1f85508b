"""The harness of the library's tables. A table is a list of cases, and its module ends with

    test_table = table(CASES)

which compares each case, and its gradient, with JAX on each of `--devices`. Many small cases are
quicker in named lists: `test_groups = grouped(GROUPS)`.
"""

import collections
import functools
import operator
import zlib

import jax
import numpy as np
import optax
import pytest

import stepwell as sw

COVERED = collections.defaultdict(list)
"""The cases of each name, in the tables imported so far."""


def normal(*shape, dtype=np.float32, seed=0):
    """Repeatable normal numbers, real or complex."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def lookup(module, name):
    """What `name` is below `stepwell` or `jax`. JAX's `optim` is optax."""
    if module is jax and name.startswith("optim."):
        module, name = optax, name.removeprefix("optim.")
    return operator.attrgetter(name)(module)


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
        COVERED[name].append(self)

    def __str__(self):
        def show(x):
            is_array = isinstance(x, np.ndarray)
            return f"{x.dtype}{list(x.shape)}" if is_array else getattr(x, "__name__", str(x))[:24]

        parts = [*map(show, self.args), *(f"{k}={show(x)}" for k, x in self.keywords.items())]
        return "".join(f"{self.name}({','.join(parts)})".split())

    @property
    def arrays(self):
        return {i: x for i, x in enumerate(self.args) if isinstance(x, np.ndarray)}

    def program(self, module):
        """The function from `arrays` to the result and the gradients of a weighted sum of it."""
        function = lookup(module, self.name)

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

        return program

    def run(self, module):
        program, arrays = self.program(module), self.arrays
        return program(module.device_put(arrays)) if self.eager else module.jit(program)(arrays)

    def expected(self):
        if self._expected is None:
            self._expected = self.run(jax)
        return self._expected


def rows_of(prefix):
    """`rows("sin cos", x, grad=0)` is then a case for each of these names below `prefix`."""
    return lambda names, /, *args, **keywords: [
        Case(prefix + name, *args, **keywords) for name in names.split()
    ]


def listed(module, function, *arrays, **keywords):
    """The `call` of a function that takes its arrays in a list."""
    return function(list(arrays), **keywords)


def table(cases):
    """The test of a list of cases."""
    marked = [pytest.param(c, id=str(c), marks=[pytest.mark.slow] * c.slow) for c in cases]

    @pytest.mark.parametrize("case", marked)
    def test_table(device, assert_same, case):
        assert_same(case.run(sw), case.expected(), **case.tolerances)

    return test_table


def grouped(groups, slow=()):
    """The test of named lists of small cases. Compiling is most of the cost, so each list is
    jitted as one function. The fast suite leaves out WebGPU, and the lists named in `slow`."""

    def run(module, cases):
        jitted = [case for case in cases if not case.eager]
        together = module.jit(
            lambda inputs: [c.program(module)(x) for c, x in zip(jitted, inputs, strict=True)]
        )
        results = iter(together([case.arrays for case in jitted]))
        return [case.run(module) if case.eager else next(results) for case in cases]

    expected = functools.cache(lambda name: run(jax, groups[name]))
    marked = [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in groups]

    @pytest.mark.slow_on("webgpu")
    @pytest.mark.parametrize("name", marked)
    def test_group(device, assert_same, name):
        cases, failures = groups[name], []
        for case, ours, theirs in zip(cases, run(sw, cases), expected(name), strict=True):
            try:
                assert_same(ours, theirs, **case.tolerances)
            except AssertionError as error:
                failures.append(f"{case}: {error}")
        assert not failures, "\n\n".join(failures)

    return test_group
