"""Merging launches: on a GPU, independent kernels that each leave most of it idle run as one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, FusedLoc, ModuleOp, NoneAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import alu, kernel, loops
from stepwell.dialects.builder import Value, build, emit, located
from stepwell.dialects.params import Name
from stepwell.dialects.replay import functions, replay
from stepwell.dialects.types import Kind, type_of
from stepwell.passes.base import TargetPass
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.kernel_table import KernelTable, stem
from stepwell.passes.shared_memory import parts_of, place
from stepwell.passes.sizes import ceil_div

_REACH = 6
"""How many launches one may overtake. Its results live that much longer."""
_MOST_MEMBERS = 6


@dataclass(frozen=True)
class MergeLaunches(TargetPass):
    """Runs small, independent kernels in one launch, each on its own part of the grid."""

    name = "merge-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.target.has_threads:
            return
        merger = _Merger(self.target, KernelTable(op))
        holders = [x for function in functions(op) for x in function.walk() if x.regions]
        for block in (block for x in holders for region in x.regions for block in region.blocks):
            for run in list(_runs(block)):
                merger.merge(run)
        merger.table.drop_unused()


def _runs(block: Block) -> Iterator[list[kernel.LaunchOp]]:
    """The launches that only definitions stand between."""
    run: list[kernel.LaunchOp] = []
    for op in block.ops:
        if isinstance(op, kernel.LaunchOp):
            run.append(op)
        elif not isinstance(op, kernel.AllocOp | kernel.DataOp | alu.ConstantOp):
            yield run
            run = []


@dataclass
class _Bundle:
    launches: list[kernel.LaunchOp] = field(default_factory=list)
    used: dict[SSAValue, None] = field(default_factory=dict)
    written: set[SSAValue] = field(default_factory=set)


class _Merger:
    def __init__(self, target: Capabilities, table: KernelTable) -> None:
        self.target, self.table = target, table
        self.written = cache(lambda op: [argument.index for argument in op.written])
        self.symbols: dict[object, str] = {}

    def callee(self, launch: kernel.LaunchOp) -> kernel.KernelOp:
        return self.table.kernels[launch.symbol.data]

    def merge(self, run: Sequence[kernel.LaunchOp]) -> None:
        bundles: list[_Bundle] = []
        for launch in run:
            written = {launch.operands[i] for i in self.written(self.callee(launch))}
            home = None
            for bundle in reversed(bundles[-_REACH:]):
                if not (
                    written.isdisjoint(bundle.used) and bundle.written.isdisjoint(launch.operands)
                ):
                    break
                home = bundle if self.fits([*bundle.launches, launch]) else home
            if home is None:
                bundles.append(home := _Bundle())
            home.launches.append(launch)
            home.used |= dict.fromkeys(launch.operands)
            home.written |= written
        if len(bundles) < len(run):
            self.rewrite(run, bundles)

    def fits(self, launches: Sequence[kernel.LaunchOp]) -> bool:
        """Whether each would still take one wave of blocks, within the target's limits."""
        target, ops = self.target, [*map(self.callee, launches)]
        if len(ops) > _MOST_MEMBERS or any(op.form.data != "tile" for op in ops):
            return False
        threads, wave = max(op.threads.data for op in ops), self.resident(ops) * target.processors
        buffers = {
            x for launch in launches for x in launch.operands if type_of(x).kind is Kind.BUFFER
        }
        return (
            max(op.grid.data for op in ops) <= wave
            and sum(op.grid.data for op in ops) <= 2 * wave
            and all(threads % op.threads.data == 0 for op in ops)
            # Spare threads repeat the others' work, which only a light kernel can afford.
            and not any(self.shared_bytes(op) for op in ops if op.threads.data < threads)
            and sum(target.bindings(type_of(x)) for x in buffers) <= target.max_buffers
        )

    def resident(self, ops: Sequence[kernel.KernelOp]) -> int:
        """How many blocks of the merged kernel a processor could hold."""
        threads, sizes = max(op.threads.data for op in ops), [*map(self.shared_bytes, ops)]
        # Distribution may add some, to exchange values between threads.
        shared = (max(sizes) if self.target.overlaps_shared else sum(sizes)) + 28 * threads
        if shared > self.target.shared_bytes:
            return 0
        memory = max(self.target.shared_bytes, 2**16)
        return min(memory // shared, max((512 if any(sizes) else 1024) // threads, 1))

    def shared_bytes(self, op: kernel.KernelOp) -> int:
        parts = parts_of(inner for inner in op.body.ops if isinstance(inner, kernel.SharedOp))
        return place(parts, overlaps=self.target.overlaps_shared).nbytes

    def rewrite(self, run: Sequence[kernel.LaunchOp], bundles: Sequence[_Bundle]) -> None:
        """The new launches follow the run, and so all the definitions in it."""
        block, anchor = run[-1].parent, run[-1].next_op
        assert block is not None and anchor is not None
        for bundle in bundles:
            first, operands = bundle.launches[0], list(bundle.used)
            symbol = (
                self.merged(bundle.launches, operands) if bundle.launches[1:] else first.symbol.data
            )
            properties = {"symbol": Name(symbol)}
            places = [x.location for x in bundle.launches]
            location = FusedLoc(ArrayAttr(places), NoneAttr()) if places[1:] else first.location
            launch = kernel.LaunchOp.create(
                operands=operands, properties=properties, location=location
            )
            block.insert_op_before(launch, anchor)
        for launch in run:
            block.erase_op(launch)

    def merged(self, launches: Sequence[kernel.LaunchOp], operands: list[SSAValue]) -> str:
        members = tuple((self.callee(x), tuple(map(operands.index, x.operands))) for x in launches)
        if members in self.symbols:
            return self.symbols[members]
        grid = sum(op.grid.data for op, _ in members)

        def body(*arguments: Value) -> Sequence[Value]:
            block = kernel.variable(emit(kernel.BlockIdOp), 0, grid - 1)
            for number, (op, positions) in enumerate(members):
                own = kernel.index_value(block.clamp(0, op.grid.data - 1))
                rule = partial(_as_member, own, number)
                inputs = [arguments[position] for position in positions]
                is_own = kernel.test(block, op.grid.data - 1 - block)
                loops.if_(is_own, partial(replay, op.body, inputs, rule))
                block -= op.grid.data
            return ()

        with located(members[0][0].location):
            region = build([*map(type_of, operands)], body, kernel.EndOp)
            name = "_and_".join(list(dict.fromkeys(stem(op.symbol.data) for op, _ in members))[:3])
            threads = max(op.threads.data for op, _ in members)
            waves = ceil_div(grid, self.target.processors)
            resident = min(waves, self.resident([op for op, _ in members]))
            symbol = self.table.add(name, region, "tile", grid, threads, resident)
        return self.symbols.setdefault(members, symbol)


def _as_member(block: Value, number: int, op: Operation, _: list[Value]) -> Value | None:
    if isinstance(op, kernel.SharedOp) and op.phase.data:
        return emit(kernel.SharedOp, **op.params | {"phase": op.phase.data + 2 * number})
    return block if isinstance(op, kernel.BlockIdOp) else None
