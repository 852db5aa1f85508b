"""Ops that steer differentiation. Apart from that, each means its operand or its first region."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, prop_def, region_def

from stepwell.dialects import alu
from stepwell.dialects.builder import Value, emit
from stepwell.dialects.op import Signature, require
from stepwell.dialects.params import Flag, Int, Name
from stepwell.dialects.tensor import checks
from stepwell.dialects.tensor.compute import ConvOp, DotOp
from stepwell.dialects.tensor.control import RegionOp
from stepwell.dialects.tensor.movement import ViewOp
from stepwell.dialects.types import Type, category

__all__ = [
    "CheckpointOp",
    "CustomJvpOp",
    "CustomLinearOp",
    "CustomVjpOp",
    "OpaqueOp",
    "StopGradientOp",
    "WrapperOp",
    "has_tangent",
    "opaque",
    "stop_gradient",
    "tangent_types",
]


def has_tangent(type: Type) -> bool:
    """Only floats and complex numbers are differentiated. A tangent has its primal's type."""
    return category(type.dtype) in alu.INEXACT


def tangent_types(types: Iterable[Type]) -> tuple[Type, ...]:
    return tuple(filter(has_tangent, types))


class _IdentityOp(ViewOp):
    @staticmethod
    def infer(x: Type, **_: bool) -> Type:
        checks.tensors(x)
        return x

    @staticmethod
    def fold(x: Value, **_: bool) -> Value | None:
        return None if x.constant is None else x


@irdl_op_definition
class StopGradientOp(_IdentityOp):
    """`x`, with a derivative of zero."""

    name = "tensor.stop_gradient"


@irdl_op_definition
class OpaqueOp(_IdentityOp):
    """`x`, under another name: what is computed from it is not shared with the same from `x`.

    This keeps a checkpoint's recomputation apart from the forward pass. Fusion reads through it,
    unless it is to be `stored`.
    """

    name = "tensor.opaque"
    stored = prop_def(Flag, default_value=Flag(False))


def stop_gradient(x: Value) -> Value:
    return emit(StopGradientOp, x)


def opaque(x: Value) -> Value:
    return emit(OpaqueOp, x)


class WrapperOp(RegionOp):
    """An op that computes what its first region does."""


def _wrapped(inputs: tuple[Type, ...], body: Signature, consts: int = 0) -> tuple[Type, ...]:
    checks.tensors(*inputs)
    require(body.arguments == inputs, "(C1) the body must take {}", list(inputs))
    require(0 <= consts <= len(inputs), "(C1) consts does not fit {} operands", len(inputs))
    return body.results


@irdl_op_definition
class CheckpointOp(WrapperOp):
    """Runs `body`. Reverse mode keeps the operands and what `saves` names, and redoes the rest.

    (C1) The body takes the operands.
    (C2) `saves` is `nothing`, `dots` (contractions) or `unbatched_dots` (those without batch axes).
    """

    name = "tensor.checkpoint"
    saves = prop_def(Name, default_value=Name("nothing"))
    body = region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, bodies: Sequence[Signature], saves: str = "nothing") -> Sequence[Type]:
        require(saves in ("nothing", "dots", "unbatched_dots"), "(C2) cannot save `{}`", saves)
        return _wrapped(inputs, bodies[0])

    def is_saved(self, inner: Operation) -> bool:
        """Whether reverse mode keeps the result of an op of the body."""
        if self.saves.data == "unbatched_dots":
            return isinstance(inner, DotOp) and not inner.lhs_batch.data
        return self.saves.data == "dots" and isinstance(inner, DotOp | ConvOp)


@irdl_op_definition
class CustomJvpOp(WrapperOp):
    """Runs `body`, and is differentiated by `rule`. The first `consts` operands have no tangents.

    (C1) The body takes the operands, of which there are at least `consts`.
    (C2) The rule maps the operands and then their tangents to the results and then theirs.
    """

    name = "tensor.custom_jvp"
    consts = prop_def(Int, default_value=Int(0))
    body = region_def("single_block")
    rule = region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, consts: int, bodies: Sequence[Signature]) -> Sequence[Type]:
        body, rule = bodies
        results = _wrapped(inputs, body, consts)
        taken, given = inputs + tangent_types(inputs[consts:]), results + tangent_types(results)
        require(rule == (taken, given), "(C2) the rule must map {} to {}", list(taken), list(given))
        return results


@irdl_op_definition
class CustomVjpOp(WrapperOp):
    """Runs `body`, and is differentiated in reverse mode by `forward` and `backward`.

    (C1) The body takes the operands, of which there are at least `consts`.
    (C2) `forward` maps the operands to the results and then any residuals.
    (C3) `backward` maps the first `consts` operands, the residuals and the results' cotangents to
         the cotangents of the other operands.
    """

    name = "tensor.custom_vjp"
    consts = prop_def(Int, default_value=Int(0))
    body = region_def("single_block")
    forward = region_def("single_block")
    backward = region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, consts: int, bodies: Sequence[Signature]) -> Sequence[Type]:
        body, forward, backward = bodies
        results = _wrapped(inputs, body, consts)
        valid = forward.arguments == inputs and forward.results[: len(results)] == results
        require(valid, "(C2) forward must map {} to {} first", list(inputs), list(results))
        taken = inputs[:consts] + forward.results[len(results) :] + tangent_types(results)
        given = tangent_types(inputs[consts:])
        valid = backward == (taken, given)
        require(valid, "(C3) backward must map {} to {}", list(taken), list(given))
        return results


@irdl_op_definition
class CustomLinearOp(RegionOp):
    """The tangent of a `custom_vjp`: a linear map of which only the transpose is known.

    It is linear in the operands after the first `consts`. It cannot be run, only transposed.

    (C1) `backward` takes the first `consts` operands, and then a cotangent for each result.
    (C2) `backward` yields the types of the other operands.
    """

    name = "tensor.custom_linear"
    consts = prop_def(Int, default_value=Int(0))
    backward = region_def("single_block")

    @staticmethod
    def infer(*inputs: Type, consts: int, bodies: Sequence[Signature]) -> Sequence[Type]:
        checks.tensors(*inputs)
        (backward,), fixed, linear = bodies, inputs[:consts], inputs[consts:]
        valid = consts >= 0 and backward.arguments[:consts] == fixed
        require(valid, "(C1) backward must take {} first", list(fixed))
        require(backward.results == linear, "(C2) backward must yield {}", list(linear))
        return backward.arguments[consts:]
