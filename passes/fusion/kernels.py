"""Writing a group as a kernel in `domain` form."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, Region, SSAValue

from stepwell.dialects import alu, kernel, tensor
from stepwell.dialects.builder import Value, build, builder, emit
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Expr, Var
from stepwell.dialects.op import Op
from stepwell.dialects.types import (
    I32,
    U16,
    DType,
    Kind,
    Type,
    buffer,
    category,
    scalar,
    tile,
    type_of,
)
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.fusion import domains
from stepwell.passes.fusion.groups import Group, Use, extent, volume

_SHORTEST_ROW = 16
"""An axis is not split into rows shorter than this only to spare a load its division."""


class KernelWriter:
    """The kernel takes `inputs`, and then a buffer for each of `outputs` that is not tied."""

    def __init__(self, group: Group, target: Capabilities, steps: int) -> None:
        self.group, self.target = group, target
        self.steps = steps
        """The trip count of the enclosing loop."""
        self.stores = group.stores[::-1]
        self.uses = _in_dependency_order(self.stores)
        self.outputs = [store.value for store in self.stores]
        loads = [use for use in self.uses if use.operands is None]
        ops = [use.value.owner for use in self.uses if use.operands is not None]
        self.ops = [op for op in ops if isinstance(op, Op)]
        counters = [op.step for op in self.ops if isinstance(op, tensor.CounterOp)]
        self.inputs = list(dict.fromkeys([use.value for use in loads] + counters))
        self.ties = [-1] * len(self.stores)
        if group.scatter and group.update:
            self.ties[self.stores.index(group.scatter)] = len(self.inputs)
            self.inputs.append(group.update.x)
        self.variables: dict[Var, Expr] = {}
        self.tiles: dict[Use, Value] = {}
        self.formulas: dict[Value, Expr] = {}
        """The integer tiles that are index expressions."""
        self.arguments: dict[SSAValue, Value] = {}
        self.loads: dict[tuple[Value, Value, Value], Value] = {}

    def signature(self) -> tuple[object, ...]:
        """What decides the kernel. It is far quicker to compare than the kernel is to write."""
        group, numbers = self.group, {use: number for number, use in enumerate(self.uses)}
        inputs = {value: number for number, value in enumerate(self.inputs)}
        parts: list[object] = [self.steps, group.signature(), *self.ties]
        parts += [numbers[use] for use in self.stores]
        parts += [type_of(value) for value in self.inputs]
        for use in self.uses:
            parts += [type_of(use.value), use.index, use.guards, use.reduced]
            if use.operands is None:
                parts.append(inputs[use.value])
                continue
            op = use.value.owner
            assert isinstance(op, Op)
            parts += [type(op), *op.properties.values(), tuple(use.choices)]
            parts += [numbers[x.twin or x] for x in use.operands]
            parts += [inputs[op.step]] if isinstance(op, tensor.CounterOp) else []
        return tuple(parts)

    def _prepare(self) -> None:
        group, loads = self.group, [use for use in self.uses if use.operands is None]
        if not group.contractions:
            conditions = [guard for use in self.uses for guard in use.guards]
            counted = [
                i for u in self.uses if isinstance(u.value.owner, tensor.IotaOp) for i in u.index
            ]
            accesses = [use.position for use in loads + self.stores if use is not group.scatter]
            scattered = group.scatter.index if group.scatter else ()
            group.refine([*accesses, *conditions, *counted, *scattered], smallest=_SHORTEST_ROW)
        self.bundles = domains.bundles(group)
        self.shape = tuple(map(volume, self.bundles))

    def write(self) -> Region:
        self._prepare()
        new = [value for value, tie in zip(self.outputs, self.ties, strict=True) if tie < 0]
        types = [self._argument_type(type_of(value)) for value in self.inputs + new]
        return build(types, self._body, kernel.EndOp)

    def _argument_type(self, type: Type) -> Type:
        if type.kind is Kind.SCALAR:
            return type
        if type.size >= LIMIT:
            raise MemoryError(f"an array may have at most {LIMIT - 1} elements, not {type.size}")
        return buffer(type.size, self.target.stored_as(type.dtype))

    def _body(self, *arguments: Value) -> Sequence[Value]:
        for axis, bundle in enumerate(self.bundles):
            coordinate = kernel.coordinate(axis, self.shape[axis], len(self.shape))
            digits = indices.unflatten(coordinate, [*map(extent, bundle)])
            self.variables.update(zip(bundle, digits, strict=True))
        read = len(self.inputs) - (self.group.scatter is not None)
        self.arguments.update(zip(self.inputs[:read], arguments, strict=False))
        for use in self.uses:
            if isinstance(op := use.value.owner, Operation):
                builder.location = op.location
            if use is not self.group.scatter:
                self.tiles[use] = self._load(use) if use.operands is None else self._compute(use)
        new = iter(arguments[len(self.inputs) :])
        for use, tie in zip(self.stores, self.ties, strict=True):
            if tie < 0:
                self._store(next(new), self._expr(use.position), self.tiles[use], use)
            else:
                self._scatter(arguments[tie], use)
        return []

    def _expr(self, expr: Expr) -> Expr:
        """One of the group's expressions in terms of the kernel's values."""
        expr = self.group.resolve(expr)
        for var in expr.variables - self.variables.keys():
            value = self.tiles[(source := self.group.unknowns[var]).twin or source]
            self.variables[var] = self.formulas.get(value) or kernel.variable(value)
        return expr.substitute(self.variables)

    def _test(self, conditions: Iterable[Expr]) -> Value:
        return kernel.test(*map(self._expr, conditions))

    def _axes(self, variables: set[Var]) -> tuple[int, ...]:
        return tuple(a for a, bundle in enumerate(self.bundles) if not variables.isdisjoint(bundle))

    def _spread(self, x: Value, axes: Iterable[int]) -> Value:
        """A tile that varies along `axes`, besides those along which it did."""
        sizes = list(x.shape or [1] * len(self.shape))
        for axis in axes:
            sizes[axis] = self.shape[axis]
        return kernel.broadcast(x, tile(sizes, x.dtype))

    def _load(self, use: Use) -> Value:
        index = kernel.index_value(self._expr(use.position))
        operands = self.arguments[use.value], index, self._test(use.guards)
        if operands not in self.loads:
            self.loads[operands] = _recode(kernel.load(*operands), type_of(use.value).dtype)
        return self.loads[operands]

    def _store(
        self, target: Value, at: Expr, x: Value, use: Use, *guards: Expr, combine: str = "set"
    ) -> None:
        spanned = self.group.spanned(use.index)
        repeated = [axis for axis in self.group.axes if axis not in spanned | self.group.inner]
        mask = kernel.test(*guards) & self._test(-indices.of(axis) for axis in repeated)
        x = _recode(x, target.dtype)
        if self.shape:
            x = self._spread(x, self._axes(spanned | set(repeated)))
        kernel.store(target, kernel.index_value(at), x, mask, combine=combine)

    def _scatter(self, target: Value, use: Use) -> None:
        op, (updates, *starts) = use.value.owner, self._operands(use)
        assert isinstance(op, tensor.ScatterOp)
        shape = type_of(op.x).shape
        batch = len(use.index) - len(shape)
        index, guards = [self._expr(i) for i in use.index[batch:]], []
        for start, axis in zip(starts, op.axes.data, strict=True):
            last = shape[axis] - type_of(op.updates).shape[batch + axis]
            known = self.formulas.get(start) if op.unique.data else None
            if known is None:
                # Scheduling takes a start that is not a formula as a sign of collisions.
                opaque = alu.max_(start, -1)
                if not op.unique.data:
                    opaque = self._spread(opaque, self._axes(self.group.spanned(use.index[:batch])))
                known = kernel.variable(opaque).clamp(-1, last + 1)
            guards += [known, last - known]
            index[axis] += known
        combine = op.kind.data
        position = indices.flatten(index, shape)
        if combine != "set" and op.unique.data:
            old = kernel.load(target, kernel.index_value(position), kernel.test(*guards))
            updates, combine = alu.COMBINERS[combine](_recode(old, updates.dtype), updates), "set"
        self._store(target, position, updates, use, *guards, combine=combine)

    def _operands(self, use: Use) -> list[Value]:
        return [self.tiles[operand.twin or operand] for operand in use.operands or ()]

    def _compute(self, use: Use) -> Value:
        op, operands = use.value.owner, self._operands(use)
        dtype = type_of(use.value).dtype
        match op:
            case alu.ConstantOp():
                return emit(alu.ConstantOp, value=op.value.data, type=scalar(dtype))
            case alu.AluOp():
                return self._as_formula(op.ROW, operands) or op.ROW(*operands, **op.params)
            case tensor.IotaOp():
                return alu.convert(self._index(self._expr(use.index[op.axis.data])), dtype=dtype)
            case tensor.CounterOp():
                return self._index(
                    kernel.variable(self.arguments[op.step]).clamp(0, self.steps - 1)
                )
            case tensor.PadOp() | tensor.ConcatenateOp():
                *parts, chosen = operands
                for conditions, part in reversed(list(zip(use.choices, parts, strict=False))):
                    chosen = self._choose(conditions, part, chosen)
                return chosen
            case tensor.ReduceOp() | tensor.DotOp():
                return self._combine(use, op, operands)
        return operands[0]

    def _choose(self, conditions: tuple[Expr, ...], x: Value, otherwise: Value) -> Value:
        mask = self._test(conditions)
        is_zero = otherwise.constant is not None and not any(otherwise.constant.tobytes())
        if is_zero and any(x is loaded for key, loaded in self.loads.items() if key[-1] is mask):
            return x
        return alu.select(mask, x, otherwise)

    def _combine(self, use: Use, op: tensor.ReduceOp | tensor.DotOp, xs: list[Value]) -> Value:
        assert use.reduced is not None and use.operands is not None
        axes, dtype = self._axes(self.group.spanned([use.reduced])), type_of(use.value).dtype
        if isinstance(op, tensor.ReduceOp):
            if not axes:
                return xs[0]
            return emit(kernel.ReduceOp, self._spread(xs[0], axes), kind=op.kind.data, axes=axes)
        wide = np.dtype(f"{category(dtype)}{max(dtype.itemsize, xs[0].dtype.itemsize, 4)}")
        if category(wide) != "f" or wide.itemsize > 4 or not axes:
            xs = [alu.convert(x, dtype=wide) for x in xs]
        if not axes:
            return alu.convert(xs[0] * xs[1], dtype=dtype)
        spans = [self._axes(self.group.spanned(operand.index)) for operand in use.operands]
        lhs, rhs = map(self._spread, xs, spans)
        product = alu.joined([lhs.type, rhs.type], wide)
        zero = alu.constant(
            0, product.with_shape(1 if a in axes else n for a, n in enumerate(product.shape))
        )
        total = emit(kernel.ContractOp, lhs, rhs, zero, axes=axes, precision=op.precision.data)
        return alu.convert(total, dtype=dtype)

    def _index(self, expr: Expr) -> Value:
        value = kernel.index_value(expr)
        self.formulas[value] = expr
        return value

    def _as_formula(self, row: alu.Row, operands: list[Value]) -> Value | None:
        """Keeps arithmetic on coordinates symbolic, so that later passes know its range."""
        if row not in _SYMBOLIC or operands[0].dtype != I32:
            return None
        x, y = (
            kernel.variable(v) if v.constant is not None else self.formulas.get(v) for v in operands
        )
        if row in (alu.lt, alu.le) and (known := x or y) and known.terms:
            # Data compares with a coordinate as it does when clamped to just outside its range.
            x, y = (
                expr or kernel.variable(v).clamp(known.low - 1, known.high + 1)
                if expr or v.type.size == 1 or (self.group.stream and v.type.size < max(self.shape))
                else None
                for expr, v in zip((x, y), operands, strict=True)
            )
        if x is None or y is None:
            return None
        if row in _COMMUTING and not x.terms:
            x, y = y, x
        if (row in _BY_CONSTANT and y.terms) or (row in _DIVIDING and (x.low < 0 or y.offset < 1)):
            return None
        result = _SYMBOLIC[row](x, y.offset if row in _BY_CONSTANT else y)
        if result.low < -LIMIT // 2 or result.high >= LIMIT // 2:
            return None
        return kernel.test(result) if row in (alu.lt, alu.le) else self._index(result)


_SYMBOLIC: dict[alu.Row, Callable[[Expr, Any], Expr]] = {
    alu.add: operator.add,
    alu.sub: operator.sub,
    alu.mul: operator.mul,
    alu.div: operator.floordiv,
    alu.rem: operator.mod,
    alu.min_: Expr.at_most,
    alu.max_: Expr.at_least,
    alu.lt: lambda x, y: y - x - 1,
    alu.le: lambda x, y: y - x,
}
_COMMUTING = (alu.mul, alu.min_, alu.max_)
_DIVIDING = (alu.div, alu.rem)
_BY_CONSTANT = _COMMUTING + _DIVIDING


def _recode(x: Value, dtype: DType) -> Value:
    """Between a tensor's element type and its buffer's. Narrow floats are kept as their bits."""
    if x.dtype == dtype:
        return x
    if category(x.dtype) == "f":
        return alu.convert(alu.bitcast(x, dtype=U16), dtype=dtype)
    if category(dtype) == "f":
        return alu.bitcast(alu.convert(x, dtype=U16), dtype=dtype)
    return alu.convert(x, dtype=dtype)


def _sources(use: Use) -> list[Use]:
    """What gives the unknowns in a use's index."""
    if not (unknowns := use.group.unknowns):
        return []
    variables = {var for expr in use.index + use.guards for var in expr.variables}
    return [source for var, source in unknowns.items() if var in variables]


def _in_dependency_order(roots: Sequence[Use]) -> list[Use]:
    """All that `roots` need, each after its operands and after the values in its index."""
    ordered: dict[Use, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        use, is_ready = stack.pop()
        if is_ready:
            ordered[use] = None
        elif use not in ordered:
            stack.append((use, True))
            for x in reversed(_sources(use) + (use.operands or [])):
                stack.append((x.twin or x, False))
    return list(ordered)
