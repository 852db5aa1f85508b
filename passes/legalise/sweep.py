"""The pass: a sweep in which one value may become two, and the packing of those at the edges."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import tensor
from stepwell.dialects.builder import Value, build, emit_all, located
from stepwell.dialects.op import Op, Signature, yielded
from stepwell.dialects.replay import copy, functions, live_ops, replace_body
from stepwell.dialects.types import C64, C128, F64, I64, U64, DType, Type, type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.legalise.ops import Legal, Split, half_dtype, legalise, pair
from stepwell.passes.legalise.pairs import Pair
from stepwell.passes.simplify.liveness import ControlOp, carried, prune


def _flatten(xs: Iterable[Legal]) -> list[Value]:
    return [half for x in xs for half in (x if isinstance(x, Pair) else (x,))]


def _pack(x: Legal) -> Value:
    """One tensor with the bytes that NumPy would give `x`."""
    if isinstance(x, Value):
        return x
    shape = x.first.shape
    if not x.first.type.size:
        return tensor.empty((*shape, 2), x.first.dtype)
    return tensor.concatenate([tensor.reshape(half, (*shape, 1)) for half in x], len(shape))


@dataclass(frozen=True)
class _Splitter:
    split: Split

    def halves(self, types: Iterable[Type]) -> list[Type]:
        return [
            half
            for t in types
            for half in ([t.with_dtype(half_dtype(t.dtype))] * 2 if t.dtype in self.split else [t])
        ]

    def group(self, xs: Iterable[Value], types: Iterable[Type]) -> list[Legal]:
        """The inverse of `_flatten`."""
        rest = iter(xs)
        return [
            pair(t.dtype, next(rest), next(rest)) if t.dtype in self.split else next(rest)
            for t in types
        ]

    def packed(self, type: Type) -> Type:
        if type.dtype not in self.split:
            return type
        return type.with_shape((*type.shape, 2)).with_dtype(half_dtype(type.dtype))

    def unpack(self, x: Value, type: Type) -> Legal:
        if type.dtype not in self.split:
            return x
        columns = (tensor.slice_axis(x, type.rank, i, i + 1) for i in range(2))
        return pair(type.dtype, *(tensor.reshape(column, type.shape) for column in columns))

    def function(self, body: Region) -> Region:
        types = Signature.of(body).arguments

        def packed_body(*xs: Value) -> list[Value]:
            return [_pack(y) for y in self.replay(body, list(map(self.unpack, xs, types)))]

        return build([self.packed(t) for t in types], packed_body, ReturnOp)

    def region(self, region: Region) -> Region:
        types = Signature.of(region).arguments
        return build(
            self.halves(types), lambda *xs: _flatten(self.replay(region, self.group(xs, types)))
        )

    def replay(self, region: Region, arguments: Sequence[Legal]) -> list[Legal]:
        values: dict[SSAValue, Legal] = dict(zip(region.block.args, arguments, strict=True))
        for op in live_ops(region.block):
            with located(op.location):
                results = self.op(op, [values[operand] for operand in op.operands])
            values.update(zip(op.results, results, strict=True))
        return [values[result] for result in yielded(region)]

    def op(self, op: Operation, xs: Sequence[Legal]) -> Sequence[Legal]:
        types = [type_of(result) for result in op.results]
        if isinstance(op, ControlOp):
            carries, params = carried(op), op.params
            counted = {"consts": xs[: carries.start], "carries": xs[carries.start : carries.stop]}
            params |= {name: len(_flatten(counted[name])) for name in counted.keys() & params}
            regions = [self.region(region) for region in op.regions]
            return self.group(emit_all(type(op), _flatten(xs), regions, **params), types)
        if not any(isinstance(x, Pair) for x in xs) and all(
            t.dtype not in self.split for t in types
        ):
            return copy(op, cast(Sequence[Value], xs))
        if isinstance(op, tensor.CallbackOp):
            params = op.params | {"types": tuple(map(self.packed, types))}
            results = emit_all(tensor.CallbackOp, [_pack(x) for x in xs], **params)
            return list(map(self.unpack, results, types))
        assert isinstance(op, Op), f"{op.name} must be inlined before types are legalised"
        return [legalise(op, xs, self.split)]


def element_types(body: Region) -> set[DType]:
    """Every element type in a function. Those of inner regions' arguments come from these."""
    types = {type_of(result) for op in body.walk() for result in op.results}
    return {type.dtype for type in (*types, *Signature.of(body).arguments)}


def split_types(target: Capabilities) -> frozenset[DType]:
    """The element types that take two tensors on a target."""
    return frozenset({C64, C128} | ({I64, U64} - target.registers))


@dataclass(frozen=True)
class LegaliseTypes(TargetPass):
    """Splits complex numbers, and 64-bit integers that the target lacks, into two tensors each.

    Where a function or a callback takes or returns such a value, it is one tensor of floats or u32
    words with a last axis of size 2, which has the same bytes. Runs after `decompose`.
    """

    name = "legalise-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        registers, split = self.target.registers, split_types(self.target)
        for function in functions(op):
            dtypes = element_types(function.body)
            if F64 not in registers and (refused := [d for d in (F64, C128) if d in dtypes]):
                raise TypeError(
                    f"the {self.target.name} device has no {refused[0]}\n"
                    "  hint: cast to float32 or complex64, leave enable_x64 off, "
                    "or use another device"
                )
            if dtypes & split:
                replace_body(function, prune(_Splitter(split).function(function.body)))
