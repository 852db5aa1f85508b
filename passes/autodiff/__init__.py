"""Differentiation, from function to function. The front end and `stepwell-opt` share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Region
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import alu, tensor
from stepwell.dialects.builder import Value, build
from stepwell.dialects.op import Signature
from stepwell.dialects.types import Type, category
from stepwell.passes.autodiff.backward import split_and_transpose
from stepwell.passes.autodiff.errors import DerivativeError
from stepwell.passes.autodiff.forward import with_tangents
from stepwell.passes.autodiff.reverse import linearise, pull_back
from stepwell.passes.inline import Transform
from stepwell.passes.sparse import only, present

__all__ = [
    "DerivativeError",
    "Grad",
    "Jvp",
    "linearise",
    "pull_back",
    "split_and_transpose",
    "with_tangents",
]


@dataclass(frozen=True)
class _Derivative(Transform):
    wrt: tuple[int, ...] = (0,)
    """The positions of the arguments to differentiate by."""

    def perturbed(self, arguments: Sequence[Type]) -> list[bool]:
        chosen = self.chosen(self.wrt, arguments)
        for type in present(only(arguments, chosen)):
            if not tensor.has_tangent(type):
                raise DiagnosticException(f"cannot differentiate by an argument of type {type}")
        return chosen


@dataclass(frozen=True)
class Jvp(_Derivative):
    """Gives a function tangents: after its arguments for `wrt`, and after its results."""

    name = "jvp"

    def transform(self, body: Region) -> Region:
        return with_tangents(body, self.perturbed(Signature.of(body).arguments))


@dataclass(frozen=True)
class Grad(_Derivative):
    """Makes a function that returns one real number return its gradients for `wrt` instead."""

    name = "grad"

    def transform(self, body: Region) -> Region:
        arguments, results = Signature.of(body)
        perturbed = self.perturbed(arguments)
        if len(results) != 1 or results[0].shape or category(results[0].dtype) != "f":
            raise DiagnosticException(f"grad needs one rank-0 float result, got {list(results)}")

        def gradient(*values: Value) -> list[Value]:
            _, residuals, linear = linearise(body, values, perturbed)
            return pull_back(linear, residuals, [alu.constant(1, results[0])])

        return build(arguments, gradient)
