"""What a schedule is chosen from: a kernel's axes, and how its work and memory lie along them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import alu, kernel
from stepwell.dialects.kernel import index as indices
from stepwell.dialects.kernel.index import LIMIT, Apply, Expr, Var
from stepwell.dialects.types import F32, Kind, Shape, Type, type_of


def axes_of(value: SSAValue) -> Shape:
    """The axes along which a value varies."""
    return _long_axes(type_of(value))


@lru_cache(1024)
def _long_axes(type: Type) -> Shape:
    return tuple(a for a, size in enumerate(type.shape) if size > 1 and type.kind is Kind.TILE)


@dataclass(frozen=True)
class Access:
    """A load or a store. Variable `i` of its address is axis `i`; higher ones are data."""

    op: kernel.LoadOp | kernel.StoreOp
    address: Expr
    axes: Shape

    @property
    def is_store(self) -> bool:
        return isinstance(self.op, kernel.StoreOp)

    @property
    def itemsize(self) -> int:
        return type_of(self.op.buffer).dtype.itemsize

    def stride(self, axis: int) -> int | None:
        """The distance between neighbours along an axis, if it is constant."""
        stride = 0
        for atom, weight in self.address.terms:
            if isinstance(atom, Var) and atom.number == axis:
                stride = weight
            elif any(axis in _varies_along(var) for var in atom.variables):
                return None
        return stride

    def periods(self, axis: int) -> list[int]:
        """The moduli of the remainders of an axis's coordinate that the address has."""
        along = indices.of(Var(axis, 0, 1))
        mods = (x for x, _ in self.address.terms if isinstance(x, Apply) and x.operator == "mod")
        return [x.constant for x in mods if x.inner == along]

    def is_contiguous(self, axis: int, width: int = 4, *, aligned: bool = False) -> bool:
        """Whether each run of `width` coordinates along an axis is a run in memory."""
        variables = self.address.variables
        along = next((var for var in variables if var.number == axis), None)
        if along is None or any(var.source and axis in axes_of(var.source) for var in variables):
            return False
        lane = Var(-1, 0, width - 1)
        run = indices.of(Var(-2, 0, along.high // width)) * width + indices.of(lane)
        first = self.address.substitute({along: run}) - indices.of(lane)
        return lane not in first.variables and (not aligned or first.is_multiple_of(width))


def _varies_along(var: Var) -> Shape:
    return axes_of(var.source) if var.source else (var.number,)


@dataclass(frozen=True)
class Factor:
    """One side of a contraction."""

    position: int
    """That of its op in the kernel's body."""
    axes: Shape
    loads: list[Access]
    cost: int
    """How many ops compute it from the loads."""
    is_plain: bool
    """Whether memory has it in the format of its contraction's precision."""

    def is_contiguous(self, axis: int, width: int = 4, *, aligned: bool = False) -> bool:
        """As for the largest loads that it is made from."""
        loads = [load for load in self.loads if load.axes == self.axes]
        return bool(loads) and all(x.is_contiguous(axis, width, aligned=aligned) for x in loads)


@dataclass(frozen=True)
class Product:
    """A contraction, with the role of each axis. A role that has no axis is None."""

    op: kernel.ContractOp
    lhs: Factor
    rhs: Factor
    row: int | None
    column: int | None
    depth: int

    @property
    def format(self) -> str | None:
        """That in which tensor cores may read the factors, unless they must stay exact."""
        precision = self.op.precision.data
        is_coarse = precision in kernel.FACTOR_STORAGE and type_of(self.op.total).dtype == F32
        return precision if is_coarse else None

    def sides(self, axis: int) -> tuple[Factor, Factor]:
        """The factor that has an axis of the result, and then the other one."""
        return (self.lhs, self.rhs) if axis in self.lhs.axes else (self.rhs, self.lhs)


class Domain:
    def __init__(self, op: kernel.KernelOp) -> None:
        self.ops = list(op.body.block.ops)
        self.positions = {inner: position for position, inner in enumerate(self.ops)}
        shapes = [shape for inner in self.ops for x in inner.results if (shape := type_of(x).shape)]
        self.extents: Shape = tuple(map(max, zip(*shapes, strict=True)))
        self.reductions = [
            x for x in self.ops if isinstance(x, kernel.ReduceOp | kernel.ContractOp)
        ]
        self.reduced = sorted({axis for x in self.reductions for axis in x.axes.data})
        self.scores = [
            x
            for x in self.reductions
            if isinstance(x, kernel.ContractOp) and set(axes_of(x.result)) & set(self.reduced)
        ]
        """In attention, the contractions whose results are reduced in turn."""
        outer = axes_of(self.scores[0].result) if self.scores else range(len(self.extents))
        self.parallel = [axis for axis in outer if axis not in self.reduced]
        self.stream = next((axis for axis in outer if self.scores and axis in self.reduced), None)
        """The axis along which they are."""
        self.features = sorted({*range(len(self.extents))} - {*self.parallel, *self.reduced})
        """The axes of attention's results that its scores lack. A block covers them whole."""
        self._unknowns: dict[SSAValue, Expr] = {}

    def size(self, axes: Iterable[int]) -> int:
        return math.prod(self.extents[axis] for axis in axes)

    @cached_property
    def accesses(self) -> list[Access]:
        return [
            Access(
                op, self.expr(op.index), axes_of(op.results[0] if op.results else op.operands[2])
            )
            for op in self.ops
            if isinstance(op, kernel.LoadOp | kernel.StoreOp)
        ]

    @cached_property
    def products(self) -> list[Product]:
        return [self._product(op) for op in self.reductions if isinstance(op, kernel.ContractOp)]

    @cached_property
    def queries(self) -> int | None:
        """The axis along which attention's scores have their rows, unless there is one row."""
        scores = next(product for product in self.products if product.op in self.scores)
        return scores.row if scores.column == self.stream else scores.column

    @cached_property
    def arithmetic(self) -> list[Operation]:
        return [op for op in self.ops if isinstance(op, alu.AluOp)]

    @cached_property
    def work(self) -> int:
        """Roughly, the scalar instructions of the whole kernel."""
        work = sum(self.size(access.axes) for access in self.accesses)
        work += sum(type_of(op.results[0]).size for op in self.arithmetic)
        return work + sum(self.size({*p.lhs.axes, *p.rhs.axes}) for p in self.products)

    def widest(self, axis: int) -> int:
        """The bytes in the widest element that varies along an axis."""
        values = (x for op in self.ops for x in op.results if axis in axes_of(x))
        return max((type_of(x).dtype.itemsize for x in values), default=4)

    @cached_property
    def colliding(self) -> set[int]:
        """The axes along which a scatter may write to one place twice."""
        axes: set[int] = set()
        for store in filter(lambda access: access.is_store, self.accesses):
            terms = store.address.terms
            data = [
                abs(w)
                for atom, w in terms
                if any(v.source and axes_of(v.source) for v in atom.variables)
            ]
            if data:
                window = Expr(0, tuple(term for term in terms if abs(term[1]) < min(data)))
                safe = window.variables if window.high - window.low < min(data) else frozenset()
                axes |= {a for a in store.axes if not (store.stride(a) and Var(a, 0, 0) in safe)}
        return axes

    def by_contiguity(self, accesses: Iterable[Access] | None = None) -> list[int]:
        """The axes, the one that most memory traffic runs along first."""
        accesses = list(self.accesses if accesses is None else accesses)

        def traffic(axis: int) -> tuple[float, int]:
            along = (x for x in accesses if x.stride(axis) in (1, -1) or x.is_contiguous(axis))
            volume = sum(self.size(x.axes) * x.itemsize * (1 + x.is_store / 2) for x in along)
            return volume, axis

        return sorted(range(len(self.extents)), key=traffic, reverse=True)

    def cone(self, values: Iterable[SSAValue]) -> list[Operation]:
        """The ops that compute these values from loads and from reductions, those included."""
        found: set[Operation] = set()
        stack = list(values)
        while stack:
            if isinstance(op := stack.pop().owner, Operation) and op not in found:
                found.add(op)
                stack += () if isinstance(op, kernel.ReduceOp | kernel.ContractOp) else op.operands
        return sorted(found, key=self.positions.__getitem__)

    def expr(self, value: SSAValue) -> Expr:
        """An index or a test, in the variables of `Access.address`."""
        return kernel.expression(value, self._variable)

    def _variable(self, value: SSAValue) -> Expr:
        op = value.owner
        if isinstance(op, kernel.IotaOp):
            (axis,) = axes_of(value)
            return indices.of(Var(axis, 0, self.extents[axis] - 1))
        if isinstance(op, alu.ConstantOp):
            return Expr(int(op.number))
        unknown = Var(len(self.extents) + len(self._unknowns), -LIMIT, LIMIT - 1, value)
        return self._unknowns.setdefault(value, indices.of(unknown))

    def _product(self, op: kernel.ContractOp) -> Product:
        lhs, rhs = (self._factor(x, op.precision.data) for x in (op.lhs, op.rhs))
        row = max(set(lhs.axes) - set(rhs.axes) - set(op.axes.data), default=None)
        column = max(set(rhs.axes) - set(lhs.axes) - set(op.axes.data), default=None)
        return Product(op, lhs, rhs, row, column, op.axes.data[-1])

    def _factor(self, value: SSAValue, precision: str) -> Factor:
        cone = self.cone([value])
        loads = [access for access in self.accesses if access.op in cone]
        cost = sum(isinstance(op, alu.AluOp | kernel.TestOp) for op in cone)
        stored = kernel.FACTOR_STORAGE.get(precision, F32)
        # Decoding takes a shift and a cast for bf16, and one op for f16.
        decoding = {"bf16": 2, "f16": 1}.get(precision, 0)
        source, steps = value, 0
        while isinstance(source.owner, alu.AluOp | kernel.WidenOp):
            source, steps = source.owner.operands[0], steps + 1
        load = source.owner
        is_stored = isinstance(load, kernel.LoadOp) and type_of(load.buffer).dtype == stored
        is_plain = is_stored and steps == decoding and axes_of(source) == axes_of(value)
        return Factor(self.positions[cone[-1]], axes_of(value), loads, cost, is_plain)
