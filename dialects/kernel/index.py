"""Integer index expressions that know their range and are always in simplified form.

An `Expr` is a constant plus a weighted sum of atoms. An atom is a variable, or a floor division,
modulus, minimum or maximum of an expression and a constant. Because the form is close to
canonical, fusion can compare two addresses with `==`, and distribution can see that four lanes
are adjacent in memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self, TypeAlias

LIMIT = 2**31
"""Indices are i32."""


class Atom(tuple[Any, ...]):
    """A term that sums cannot look into. As a tuple, it holds what identifies and orders it."""

    low: int
    high: int

    @property
    def variables(self) -> frozenset[Var]:
        raise NotImplementedError


class Var(Atom):
    """An unknown between `low` and `high`, inclusive. `source` is for the owner's use."""

    def __new__(cls, number: int, low: int, high: int, source: Any = None) -> Self:
        return tuple.__new__(cls, ("", number))

    def __init__(self, number: int, low: int, high: int, source: Any = None) -> None:
        self.number, self.low, self.high, self.source = number, low, high, source

    @property
    def variables(self) -> frozenset[Var]:
        return frozenset([self])


class Apply(Atom):
    """`operator(inner, constant)`, where the operator is floordiv, mod, min or max."""

    def __new__(cls, operator: str, inner: Expr, constant: int) -> Self:
        return tuple.__new__(cls, (operator, constant, inner.key))

    def __init__(self, operator: str, inner: Expr, constant: int) -> None:
        self.operator, self.inner, self.constant = operator, inner, constant
        if operator == "mod":
            self.low, self.high = 0, constant - 1
        else:
            self.low = OPERATORS[operator](inner.low, constant)
            self.high = OPERATORS[operator](inner.high, constant)

    @property
    def variables(self) -> frozenset[Var]:
        return self.inner.variables


Terms: TypeAlias = tuple[tuple[Atom, int], ...]


class Expr:
    """`offset + sum(weight * atom)`. Combine expressions with Python's integer operators."""

    __slots__ = ("_hash", "_variables", "high", "key", "low", "offset", "terms")

    def __init__(self, offset: int = 0, terms: Terms = ()) -> None:
        self.offset, self.terms, self.key = offset, terms, (offset, terms)
        self._hash: int | None = None
        self._variables: frozenset[Var] | None = None
        low = high = offset
        for atom, weight in terms:
            low += weight * (atom.low if weight > 0 else atom.high)
            high += weight * (atom.high if weight > 0 else atom.low)
        self.low, self.high = low, high

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.key)
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __repr__(self) -> str:
        return self.format(lambda var: f"v{var.number}")

    @property
    def variables(self) -> frozenset[Var]:
        if self._variables is None:
            found: list[Var] = []
            for atom, _ in self.terms:
                found += [atom] if isinstance(atom, Var) else atom.variables
            self._variables = frozenset(found)
        return self._variables

    def __add__(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return Expr(self.offset + other, self.terms) if other else self
        return combine(self.offset + other.offset, self.terms + other.terms)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -other

    def __rsub__(self, other: int) -> Expr:
        return -self + other

    def __mul__(self, factor: int) -> Expr:
        if factor == 1:
            return self
        terms = tuple([(atom, weight * factor) for atom, weight in self.terms]) if factor else ()
        return Expr(self.offset * factor, terms)

    def __floordiv__(self, divisor: int) -> Expr:
        if divisor == 1:
            return self
        whole, rest = self._separate(divisor)
        if rest.low // divisor == rest.high // divisor:
            return whole + rest.low // divisor
        if factored := rest._factor(divisor):
            # (g * a + b) // (g * c) = a // c,  when 0 <= b < g
            unit, coarse, _ = factored
            return whole + coarse // (divisor // unit)
        if len(rest.terms) == 1 and isinstance(atom := rest.terms[0][0], Apply):
            if rest.terms[0][1] == 1 and atom.operator == "floordiv":
                # (x // a + k) // c = (x + k * a) // (a * c)
                shifted = atom.inner + rest.offset * atom.constant
                return whole + shifted // (atom.constant * divisor)
            if rest == _of(atom) and atom.operator == "mod" and atom.constant % divisor == 0:
                # x % (a * c) // c = x // c % a
                return whole + atom.inner // divisor % (atom.constant // divisor)
        return whole + _of(Apply("floordiv", rest, divisor))

    def __mod__(self, divisor: int) -> Expr:
        _, rest = self._separate(divisor)
        if rest.low // divisor == rest.high // divisor:
            return rest - rest.low // divisor * divisor
        if factored := rest._factor(divisor):
            # (g * a + b) % (g * c) = g * (a % c) + b,  when 0 <= b < g
            unit, coarse, fine = factored
            return coarse % (divisor // unit) * unit + fine
        for atom, weight in rest.terms:
            if (
                isinstance(atom, Apply)
                and atom.operator == "mod"
                and atom.constant * weight % divisor == 0
            ):
                # (w * (x % m) + y) % c = (w * x + y) % c,  when c divides w * m
                return (rest - _of(atom) * weight + atom.inner * weight) % divisor
        return _of(Apply("mod", rest, divisor))

    def at_most(self, bound: int) -> Expr:
        if self.high <= bound:
            return self
        return Expr(bound) if self.low >= bound else _of(Apply("min", self, bound))

    def at_least(self, bound: int) -> Expr:
        if self.low >= bound:
            return self
        return Expr(bound) if self.high <= bound else _of(Apply("max", self, bound))

    def clamp(self, low: int, high: int) -> Expr:
        return self.at_least(low).at_most(high)

    def sign_test(self) -> Expr:
        """The simplest expression that is non-negative exactly when this one is."""
        if self.low >= 0 or self.high < 0:
            return Expr(0 if self.low >= 0 else -1)
        factored = self._factor(0)
        return factored[1].sign_test() if factored else self

    def is_multiple_of(self, divisor: int) -> bool:
        return self.offset % divisor == 0 and all(w % divisor == 0 for _, w in self.terms)

    def substitute(self, replacements: Mapping[Var, Expr]) -> Expr:
        """Replaces variables, all at once, and simplifies with their replacements' ranges."""
        if self.variables.isdisjoint(replacements):
            return self
        offset, terms = self.offset, []
        for atom, weight in self.terms:
            if isinstance(atom, Var):
                new = replacements.get(atom)
            elif isinstance(atom, Apply) and not atom.inner.variables.isdisjoint(replacements):
                new = apply(atom.operator, atom.inner.substitute(replacements), atom.constant)
            else:
                new = None
            if new is None:
                terms.append((atom, weight))
            else:
                offset += new.offset * weight
                for part, factor in new.terms:
                    terms.append((part, factor * weight))
        return combine(offset, terms)

    def evaluate(self, lookup: Callable[[Var], Any], operators: Mapping[str, Any]) -> Any:
        """The value for numbers or arrays. `operators` has the keys of `OPERATORS`."""
        total: Any = self.offset
        for atom, weight in self.terms:
            if isinstance(atom, Apply):
                inner = atom.inner.evaluate(lookup, operators)
                total = total + operators[atom.operator](inner, atom.constant) * weight
            elif isinstance(atom, Var):
                total = total + lookup(atom) * weight
        return total

    def format(self, name: Callable[[Var], str]) -> str:
        parts = []
        for atom, weight in self.terms:
            if isinstance(atom, Var):
                text = name(atom)
            elif isinstance(atom, Apply):
                text = f"{atom.operator}({atom.inner.format(name)}, {atom.constant})"
            parts.append((weight, text if abs(weight) == 1 else f"{text} * {abs(weight)}"))
        if self.offset or not parts:
            parts.append((self.offset, str(abs(self.offset))))
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text[3:] if text[1] == "+" else "-" + text[3:]

    def _separate(self, divisor: int) -> tuple[Expr, Expr]:
        """`(whole, rest)` such that `self == whole * divisor + rest`."""
        whole, rest = [], []
        for atom, weight in self.terms:
            if weight % divisor:
                rest.append((atom, weight))
            else:
                whole.append((atom, weight // divisor))
        return Expr(self.offset // divisor, (*whole,)), Expr(self.offset % divisor, (*rest,))

    def _factor(self, multiple: int) -> tuple[int, Expr, Expr] | None:
        """`(g, a, b)` where `self == g * a + b`, `0 <= b < g`, and `g > 1` divides `multiple`."""
        weights = sorted((abs(weight) for _, weight in self.terms), reverse=True)
        for unit in list(itertools.accumulate(weights, math.gcd, initial=multiple))[1:]:
            if unit == 1:
                break
            coarse, fine = self._separate(unit)
            carry = fine.low // unit
            if fine.high // unit == carry:
                return unit, coarse + carry, fine - carry * unit
        return None


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "floordiv": int.__floordiv__,
    "mod": int.__mod__,
    "min": min,
    "max": max,
}
_METHODS: dict[str, Callable[[Expr, int], Expr]] = {
    "floordiv": Expr.__floordiv__,
    "mod": Expr.__mod__,
    "min": Expr.at_most,
    "max": Expr.at_least,
}
_WEIGHT = itemgetter(1)
ZERO = Expr()


def apply(operator: str, inner: Expr, constant: int) -> Expr:
    return _METHODS[operator](inner, constant)


def _of(atom: Atom) -> Expr:
    return Expr(0, ((atom, 1),))


def of(var: Var) -> Expr:
    """A variable as an expression, or its only possible value."""
    return Expr(var.low) if var.low == var.high else _of(var)


def combine(offset: int, terms: Iterable[tuple[Atom, int]]) -> Expr:
    """A sum in canonical form: like terms merged, and split digits joined again."""
    weights: dict[Atom, int] = {}
    for atom, weight in terms:
        weights[atom] = weights.get(atom, 0) + weight
    for atom, weight in weights.items():
        if weight and isinstance(atom, Apply) and atom.operator == "mod":
            upper_weight = weight * atom.constant
            for upper in [other for other, w in weights.items() if w == upper_weight]:
                if (joined := _join_digits(upper, atom)) is not None:
                    rest = [term for term in weights.items() if term[0] not in (atom, upper)]
                    joined *= weight
                    return combine(offset + joined.offset, [*rest, *joined.terms])
    return Expr(offset, tuple(sorted(filter(_WEIGHT, weights.items()))))


def _join_digits(upper: Atom, lower: Apply) -> Expr | None:
    """x // c * c + x % c = x,  and  x // c % d * c + x % c = x % (c * d)"""
    if not isinstance(upper, Apply):
        return None
    quotient = lower.inner // lower.constant
    if quotient == _of(upper):
        return lower.inner
    if upper.operator == "mod" and quotient == upper.inner:
        return lower.inner % (lower.constant * upper.constant)
    return None


def strides(shape: Sequence[int]) -> list[int]:
    """The row-major distance between neighbours along each axis."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def flatten(index: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The row-major position of an index."""
    offset, terms = 0, []
    for i, stride in zip(index, strides(shape), strict=True):
        offset += i.offset * stride
        for atom, weight in i.terms:
            terms.append((atom, weight * stride))
    return combine(offset, terms)


def unflatten(position: Expr, shape: Sequence[int]) -> tuple[Expr, ...]:
    """The index at a row-major position, which must lie inside the shape wherever it matters."""
    leading = next((axis for axis, size in enumerate(shape) if size > 1), None)
    return tuple(
        ZERO if size == 1 else position // stride if axis == leading else position // stride % size
        for axis, (size, stride) in enumerate(zip(shape, strides(shape), strict=True))
    )
