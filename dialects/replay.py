"""Rebuilding IR through the builder, which is how nearly every pass works.

A pass is one sweep with a rule. For each live op the rule returns the values that replace its
results, or None to have it copied. Folding, sharing and dead-code removal come with the sweep.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import DiagnosticException

from stepwell.dialects import alu
from stepwell.dialects.builder import (
    Value,
    YieldOp,
    append,
    build,
    builder,
    current_depth,
    emit_op,
    located,
)
from stepwell.dialects.nodes import ops_of
from stepwell.dialects.op import Op, Signature, has_effects, yielded
from stepwell.dialects.types import Type, type_of

Rule: TypeAlias = Callable[[Operation, list[Value]], Value | Sequence[Value] | None]
Values: TypeAlias = dict[SSAValue, Value]


def captured(op: Operation) -> list[SSAValue]:
    """The values from outside that an op's regions use."""
    if not op.regions or op.has_trait(IsolatedFromAbove):
        return []
    defined: set[SSAValue] = set()
    used: dict[SSAValue, None] = {}
    for inner in op.walk():
        defined.update(inner.results)
        for region in inner.regions:
            defined.update(argument for block in region.blocks for argument in block.args)
        if inner is not op:
            used.update(dict.fromkeys(inner.operands))
    return [value for value in used if value not in defined]


def live_ops(block: Block, wanted: Iterable[SSAValue] | None = None) -> list[Operation]:
    """The ops, in order, that have effects or lead to `wanted` (by default, what is yielded)."""
    *ops, terminator = ops_of(block)
    needed = set(terminator.operands if wanted is None else wanted)
    live = []
    for op in reversed(ops):
        if not needed.isdisjoint(op.results) or has_effects(op):
            live.append(op)
            needed.update(op.operands, captured(op) if op.regions else ())
    return live[::-1]


def replay(
    region: Region,
    arguments: Sequence[Value],
    rule: Rule | None = None,
    values: Values | None = None,
) -> list[Value]:
    """Builds a region's ops again, here, on `arguments`, and returns what it yields.

    `values` maps the values that the region captures, and receives those that it defines.
    """
    values = {} if values is None else values
    values.update(zip(region.block.args, arguments, strict=True))
    location = builder.location
    try:
        for op in live_ops(region.block):
            builder.location = op.location
            operands = [*map(values.__getitem__, op.operands)]
            results = rule(op, operands) if rule else None
            if results is None:
                results = copy(op, operands, rule, values)
            if isinstance(results, Value):
                (result,) = op.results
                values[result] = results
            else:
                values.update(zip(op.results, results, strict=True))
    finally:
        builder.location = location
    return [values[result] for result in yielded(region)]


def copy(
    op: Operation, operands: Sequence[Value], rule: Rule | None = None, values: Values | None = None
) -> list[Value]:
    """Builds `op` again on other operands. `rule` applies inside its regions."""
    regions = [rebuild(region, rule, values) for region in op.regions] if op.regions else ()
    if isinstance(op, Op):
        return [*emit_op(type(op), operands, regions, op.params)]
    types = [type_of(result) for result in op.results]
    return append(type(op), operands, types, op.properties, regions)


def rebuild(region: Region, rule: Rule | None = None, values: Values | None = None) -> Region:
    """A copy of a region, with the same arguments and kind of terminator, rewritten by `rule`."""
    if region.first_block is None:
        return Region()
    terminator = region.block.last_op
    assert terminator is not None
    types = [type_of(argument) for argument in region.block.args]
    return build(types, lambda *xs: replay(region, xs, rule, values), type(terminator))


def known(x: SSAValue) -> Value:
    """A value that is already in the block, for the array code that `build_before` runs."""
    constant = x.owner if isinstance(x.owner, alu.ConstantOp) else None
    return Value(x, type_of(x), current_depth(), constant)


def build_before(op: Operation, make: Callable[..., Value | Sequence[Value]]) -> list[SSAValue]:
    """Runs array code on the operands of `op`, and puts the ops that it builds ahead of `op`."""

    def body() -> Sequence[Value]:
        made = make(*map(known, op.operands))
        return [made] if isinstance(made, Value) else made

    with located(op.location):
        block = build([], body).block
    *made, terminator = block.ops
    results = list(terminator.operands)
    terminator.operands = []
    assert op.parent is not None
    op.parent.insert_ops_before([block.detach_op(new) for new in made], op)
    return results


def replace_op(op: Operation, make: Callable[..., Value | Sequence[Value]]) -> None:
    """For a pass that changes few ops, and would spend most of its time copying the others."""
    for old, new in zip(op.results, build_before(op, make), strict=True):
        old.replace_all_uses_with(new)
    assert op.parent is not None
    op.parent.erase_op(op)


def fingerprint(region: Region, numbers: dict[SSAValue, int] | None = None) -> tuple[Hashable, ...]:
    """Equal for two closed regions if they compute the same thing in the same way."""
    numbers = {} if numbers is None else numbers
    parts: list[Hashable] = ["{"]
    for block in region.blocks:
        for argument in block.args:
            numbers[argument] = len(numbers)
            parts.append(type_of(argument))
        for op in ops_of(block):
            parts += op.name, *map(numbers.__getitem__, op.operands)
            for named in (*op.properties.items(), *op.attributes.items()):
                parts += named
            for inner in op.regions:
                parts += fingerprint(inner, numbers)
            for result in op.results:
                numbers[result] = len(numbers)
                parts.append(type_of(result))
    return (*parts, "}")


def is_unused(op: Operation) -> bool:
    for result in op.results:
        if result.first_use is not None:
            return False
    return not has_effects(op)


def erase_unused(block: Block) -> None:
    """Erases the ops that have no effect and no use. It does not look inside those that stay."""
    for op in filter(is_unused, ops_of(block)[-2::-1]):
        block.erase_op(op)


def function(name: str, body: Region) -> FuncOp:
    """A `func.func` that takes over a region made by `build`."""
    terminator = body.block.last_op
    if isinstance(terminator, YieldOp):
        results = list(terminator.operands)
        body.block.erase_op(terminator)
        body.block.add_op(ReturnOp(*results))
    return FuncOp(name, _function_type(body), body)


def trace(name: str, types: Sequence[Type], body: Callable[..., Sequence[Value]]) -> FuncOp:
    """A `func.func` that computes `body`."""
    return function(name, build(types, body, ReturnOp))


def replace_body(op: Operation, body: Region) -> None:
    """Gives a function, of the host or a kernel, another body."""
    op.detach_region(0)
    op.add_region(body)
    if isinstance(op, FuncOp):
        op.function_type = _function_type(body)


def functions(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp)]


def entry(module: ModuleOp, name: str = "main") -> FuncOp:
    for candidate in functions(module):
        if candidate.sym_name.data == name:
            return candidate
    raise DiagnosticException(f"there is no function @{name}")


def _function_type(body: Region) -> FunctionType:
    arguments, results = ([t.attribute for t in types] for types in Signature.of(body))
    return FunctionType.from_lists(arguments, results)
