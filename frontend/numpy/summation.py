"""Einstein summation: `opt_einsum` orders the pairs, and each pair is one `dot_general`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.dtypes import DTypeLike, accumulator, canonical
from stepwell.frontend.numpy.matrices import diagonal
from stepwell.frontend.numpy.products import dot_general
from stepwell.frontend.numpy.reductions import reduce
from stepwell.frontend.numpy.shapes import refuse_out, squeeze, transpose
from stepwell.frontend.promotion import convert, promote

__all__ = ["einsum"]


class _Term(NamedTuple):
    """An array, and a letter for each of its axes."""

    array: Array
    letters: str

    def axes(self, letters: Sequence[str]) -> list[int]:
        return [self.letters.index(letter) for letter in letters]

    def without(self, letters: Sequence[str]) -> str:
        return "".join(letter for letter in self.letters if letter not in letters)

    def size(self, letter: str) -> int:
        return self.array.shape[self.letters.index(letter)]


def _on_diagonals(term: _Term) -> _Term:
    """The term with each letter once."""
    for letter in dict.fromkeys(term.letters):
        while term.letters.count(letter) > 1:
            first = term.letters.index(letter)
            array = diagonal(term.array, 0, first, term.letters.index(letter, first + 1))
            term = _Term(array, term.letters.replace(letter, "", 2) + letter)
    return term


def _unbroadcast(term: _Term, other: _Term) -> _Term:
    """The term without the unit axes that broadcast against `other`."""
    units = [x for x in term.letters if x in other.letters and term.size(x) == 1 != other.size(x)]
    return _Term(squeeze(term.array, term.axes(units)), term.without(units))


def _summed(term: _Term, kept: str) -> _Term:
    gone = term.without(kept)
    return _Term(reduce(term.array, "add", term.axes(gone)), term.without(gone))


def _product(a: _Term, b: _Term, kept: str, precision: Any, dtype: DTypeLike) -> _Term:
    a, b = _unbroadcast(a, b), _unbroadcast(b, a)
    a, b = _summed(a, kept + b.letters), _summed(b, kept + a.letters)
    shared = [letter for letter in a.letters if letter in b.letters]
    batch = [letter for letter in kept if letter in shared]
    if "".join(batch) + b.without(shared) + a.without(shared) == kept:
        a, b = b, a  # In this order the result needs no transpose.
    inner = [letter for letter in shared if letter not in kept]
    numbers = (a.axes(inner), b.axes(inner)), (a.axes(batch), b.axes(batch))
    array = dot_general(a.array, b.array, numbers, precision, dtype)
    return _Term(array, "".join(batch) + a.without(shared) + b.without(shared))


@operation
def _einsum(
    arrays: Sequence[Array], subscripts: str, optimize: Any, precision: Any, dtype: DTypeLike
) -> Array:
    from opt_einsum import contract_path

    shapes = [x.shape for x in arrays]
    try:
        _, path = contract_path(subscripts, *shapes, shapes=True, optimize=optimize)
    except ValueError as error:
        raise ValueError(f"einsum: cannot apply {subscripts!r} to {shapes}\n  {error}") from None
    pending = promote(*arrays)
    result_type = pending[0].dtype if dtype is None else canonical(dtype)
    for positions, _, equation, *_ in path.contraction_list:
        inputs, output = equation.split("->")
        terms = [
            _Term(pending.pop(n), x) for n, x in zip(positions, inputs.split(","), strict=True)
        ]
        term, *others = map(_on_diagonals, terms)
        while others:
            other, *others = others
            kept = output + "".join(later.letters for later in others)
            term = _product(term, other, "".join(dict.fromkeys(kept)), precision, dtype)
        if term.without(output):
            term = _summed(
                _Term(convert(term.array, accumulator(result_type)), term.letters), output
            )
        result = transpose(term.array, term.axes(output))
        pending.append(convert(result, result_type, result.weak_type and dtype is None))
    return pending[0]


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: None = None,
    optimize: Any = "auto",
    precision: Any = None,
    preferred_element_type: DTypeLike = None,
) -> Array:
    """Multiplies arrays whose axes are named by letters, and sums over the letters left out.

    `einsum("ij,jk->ik", a, b)` is a matrix product, and so is `einsum(a, [0, 1], b, [1, 2])`.
    """
    refuse_out("einsum", out)
    if not isinstance(subscripts, str):
        from opt_einsum.parser import convert_interleaved_input

        subscripts, operands = convert_interleaved_input([subscripts, *operands])
    return _einsum(operands, subscripts, optimize, precision, preferred_element_type)
