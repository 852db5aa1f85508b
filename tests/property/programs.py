"""Programs as Python source, so that one text runs under Stepwell and JAX, and can be shown."""

import re
import textwrap
from dataclasses import dataclass, replace
from typing import NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16".
import numpy as np

from stepwell.dialects.types import category

NAME = r"\b[xv]\d+\b"


class Variable(NamedTuple):
    name: str
    shape: tuple
    dtype: str

    def __str__(self):
        return self.name

    @property
    def kind(self):
        return category(np.dtype(self.dtype))

    @property
    def ndim(self):
        return len(self.shape)


class Statement(NamedTuple):
    variable: Variable
    source: str


class Input(NamedTuple):
    """`values` is `normal`, `quarters`, `special`, or a range of integers to draw from."""

    shape: tuple
    dtype: str
    values: str | range
    seed: int

    def array(self):
        random, dtype = np.random.default_rng(self.seed), np.dtype(self.dtype)
        if isinstance(self.values, range):
            count = int(np.prod(self.shape))
            drawn = random.choice(self.values, count, replace=count > len(self.values))
            return drawn.reshape(self.shape).astype(dtype)
        if category(dtype) == "b":
            return np.asarray(random.random(self.shape) < 0.6)
        if category(dtype) in "iu":
            info = np.iinfo(dtype)
            x = random.integers(-9 * (info.min < 0), 10, self.shape).astype(dtype)
            if self.values == "normal":
                x = random.integers(info.min, info.max, self.shape, dtype, endpoint=True)
            special = np.array([info.min, info.max, 0, info.bits], dtype)
        else:
            x = random.standard_normal(self.shape)
            x = x if self.values == "normal" else np.round(4 * x) / 4
            special = [np.nan, np.inf, -np.inf, -0.0, 0.0, -0.0]
        if self.values == "special":
            is_special = random.random(self.shape) < min(0.3, 4 / max(np.size(x), 1))
            x = np.where(is_special, random.choice(special, self.shape), x)
        return np.asarray(x).astype(dtype)


def names_in(source):
    return set(re.findall(NAME, source))


def definition(name, parameters, statements, result):
    """A function's source, without the statements that its result does not need."""
    lines, needed = [f"return {result}"], names_in(result)
    for variable, source in reversed(statements):
        if variable.name in needed:
            lines.insert(0, source)
            needed |= names_in(source)
    body = textwrap.indent("\n".join(lines), "    ")
    return f"def {name}({', '.join(map(str, parameters))}):\n{body}"


def bind(source, library):
    """The names that source defines, when it is run with Stepwell or JAX as its library."""
    names = {"sw": library, "jnp": library.numpy, "lax": library.lax, "nn": library.nn}
    exec(source, names)
    return names


@dataclass(frozen=True)
class Program:
    inputs: dict
    statements: tuple
    results: tuple
    donated: frozenset = frozenset()
    x64: bool = False

    @staticmethod
    def parse(source, inputs, donated, x64):
        """The program that has this `source`, with its body as one statement."""
        head, *body, last = source.strip().splitlines()
        results = tuple(re.findall(NAME, last))
        whole = Statement(Variable(results[0], (), ""), textwrap.dedent("\n".join(body)))
        named = dict(zip(re.findall(NAME, head), inputs, strict=True))
        return Program(named, (whole,), results, frozenset(donated), x64)

    @property
    def parameters(self):
        used = names_in(definition("program", (), self.statements, ", ".join(self.results)))
        return [name for name in self.inputs if name in used]

    @property
    def source(self):
        result = f"[{', '.join(self.results)}]"
        return definition("program", self.parameters, self.statements, result)

    def arguments(self):
        return [self.inputs[name].array() for name in self.parameters]

    def simpler(self):
        """Programs with fewer results, an earlier result, or an input in place of a statement."""
        if self.donated:
            yield replace(self, donated=frozenset())
        if len(self.results) > 1:
            yield from (replace(self, results=(name,)) for name in self.results)
            for name in self.results:
                yield replace(self, results=tuple(x for x in self.results if x != name))
        used = names_in(self.source)
        live = [each for each in self.statements if each.variable.name in used]
        for name in (each.variable.name for each in live):
            if name not in self.results:
                yield replace(self, results=(name,))
        for each in reversed(live):
            name, shape, dtype = each.variable
            inputs = self.inputs | {name: Input(shape, dtype, "quarters", len(self.inputs))}
            yield replace(self, inputs=inputs, statements=tuple(x for x in live if x is not each))
