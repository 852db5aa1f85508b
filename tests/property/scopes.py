"""The state of a program while it is drawn: its inputs, and the variables of each function."""

import itertools
import math
import random
import textwrap

import stepwell as sw
from tests.property.programs import Input, Statement, Variable, bind, definition, names_in

SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 32, 33, 64, 67, 128, 257, 1031, 4099)
FLOATS = ("float32",) * 5 + ("bfloat16", "float16")
INTEGERS = ("int32", "int32", "uint32", "int8", "uint8", "int16", "uint16")


class Draft(random.Random):
    """What all the functions of one program share."""

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs, self.variables, self.numbers = {}, {}, itertools.count()
        self.x64 = self.chance(0.12)
        self.floats = FLOATS + ("float64",) * 5 * (self.x64 and self.chance(0.4))
        self.integers = INTEGERS + ("int64", "uint64") * 4 * self.x64
        self.values = self.choice([["normal"], ["quarters"], ["normal", "quarters", "special"]])

    def chance(self, probability):
        return self.random() < probability

    def subset(self, items, least=0):
        items = list(items)
        return tuple(self.sample(items, self.randint(min(least, len(items)), len(items))))

    def size(self, most=70):
        return 0 if self.chance(0.015) else self.choice([n for n in SIZES if n <= max(most, 1)])

    def shape(self, rank=None, most=None):
        most, sizes = most or self.choice([60, 600, 6000, 20000]), []
        for _ in range(self.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank):
            sizes.append(self.size(most // max(math.prod(sizes), 1)))
        return tuple(self.sample(sizes, len(sizes)))

    def dtype(self, kinds="fffib"):
        return self.choice(
            {"f": self.floats, "i": self.integers, "b": ["bool"]}[self.choice(kinds)]
        )

    def variable(self, prefix, shape, dtype):
        variable = Variable(f"{prefix}{next(self.numbers)}", tuple(shape), str(dtype))
        self.variables[variable.name] = variable
        return variable

    def input(self, shape, dtype, values=None):
        x = self.variable("x", shape, dtype)
        values = self.choice(self.values) if values is None else values
        self.inputs[x.name] = Input(x.shape, dtype, values, self.getrandbits(16))
        return x


class Scope:
    """The body of one function. It may use the variables of those around it."""

    def __init__(self, draft, visible=(), depth=0):
        self.draft, self.visible, self.depth = draft, list(visible), depth
        self.statements = []

    def let(self, expression, *definitions):
        """A new variable. The `definitions` are functions that its expression calls."""
        draft, source = self.draft, "\n".join([*definitions, expression])
        used = [draft.variables[name] for name in sorted(names_in(source))]
        body = textwrap.indent("\n".join([*definitions, f"return {expression}"]), "    ")
        f = bind(f"def f({', '.join(map(str, used))}):\n{body}", sw)["f"]
        try:
            result = sw.eval_shape(f, *(sw.ShapeDtypeStruct(x.shape, x.dtype) for x in used))
        except Exception as error:
            error.add_note(f"in\n{source}\nwith {used}")
            raise
        y = draft.variable("v", result.shape, result.dtype)
        self.statements.append(Statement(y, "\n".join([*definitions, f"{y} = {expression}"])))
        self.visible.append(y)
        return y

    def pick(self, kinds="fiub", ranks=range(6), *, filled=False):
        """A variable, most often a recent one."""
        draft = self.draft
        for x in reversed(self.visible):
            fits = x.kind in kinds and x.ndim in ranks and math.prod(x.shape) <= 40000
            if fits and (all(x.shape) or not filled) and draft.chance(0.7):
                return x
        shape = draft.shape(draft.choice([n for n in (0, 1, 1, 2, 2, 2, 3, 3, 4) if n in ranks]))
        shape = [max(n, int(filled)) for n in shape]
        self.visible.append(
            draft.input(shape, draft.dtype(kinds.replace("u", "f" * ("f" in kinds))))
        )
        return self.visible[-1]

    def operand(self, shape, dtype):
        """A value of this type: a variable, an input, or a view of an input."""
        draft, shape = self.draft, tuple(shape)
        for x in reversed(self.visible):
            if x.shape == shape and draft.chance(0.5):
                return self.cast(x, dtype)
        if len(shape) > 1 and draft.chance(0.25):
            order = draft.sample(range(len(shape)), len(shape))
            x = draft.input([shape[order.index(axis)] for axis in range(len(shape))], dtype)
            return self.let(f"{x}.transpose({order})")
        if shape and draft.chance(0.1):
            return self.let(f"{draft.input((*shape[:-1], shape[-1] + 1), dtype)}[..., 1:]")
        return draft.input(shape, dtype)

    def beside(self, x, dtype=None):
        """A value that broadcasts to the shape of `x`."""
        shape = x.shape
        if self.draft.chance(0.4):
            shape = [n if self.draft.chance(0.5) else 1 for n in shape[self.draft.randint(0, 1) :]]
        return self.operand(shape, dtype or x.dtype)

    def cast(self, x, dtype):
        return x if x.dtype == dtype else self.let(f"{x}.astype({dtype!r})")

    def fitted(self, x, like):
        """A value of the type of `like` that depends on `x`."""
        if x.shape != like.shape:
            x = self.let(
                f"jnp.resize({x}, {like.shape})" if all(x.shape) else f"{like} * {x}.sum()"
            )
        return self.cast(x, like.dtype)

    def inner(self, *types):
        """The scope of a nested function, and its parameters."""
        parameters = [self.draft.variable("v", shape, dtype) for *_, shape, dtype in types]
        return Scope(self.draft, self.visible + parameters, self.depth + 1), *parameters

    def define(self, parameters, result):
        """This scope as a function: its name and its source."""
        name = f"f{next(self.draft.numbers)}"
        return name, definition(name, parameters, self.statements, str(result))
