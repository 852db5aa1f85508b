"""What makes a schedule legal. Tiling takes all of this for granted, and any legal schedule gives
the same results, but for the order of reductions."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from stepwell.dialects import kernel
from stepwell.dialects.kernel.schedule import Factors, Schedule, Stage
from stepwell.dialects.types import F16
from stepwell.passes.capabilities import Capabilities
from stepwell.passes.schedule.domain import Domain, Product, axes_of
from stepwell.passes.schedule.gpu.staging import shared_bytes
from stepwell.passes.schedule.gpu.windows import staged_window
from stepwell.passes.tiling import bindings

MOST_HELD = 2**14
"""The elements of one value in a thread's step. Each is written out, so this bounds the code."""


class IllegalScheduleError(ValueError):
    """Its message says which rule is broken."""


def check(domain: Domain, schedule: Schedule, target: Capabilities) -> None:
    _Checker(domain, schedule, target).check()


def _need(condition: object, message: str) -> None:
    if not condition:
        raise IllegalScheduleError(message)


def _need_axes(name: str, axes: Sequence[int], among: Collection[int], *, every: bool) -> None:
    is_valid = len({*axes} & {*among}) == len(axes) and (len(axes) == len(among) or not every)
    wanted = "each of the axes {} once" if every else "only the axes {}, each at most once"
    _need(is_valid, f"`{name}` must name {wanted.format(sorted(among))}, not {list(axes)}")


class _Checker:
    def __init__(self, domain: Domain, schedule: Schedule, target: Capabilities) -> None:
        self.domain, self.schedule, self.target = domain, schedule, target
        self.axes, self.all = schedule.axes, range(len(domain.extents))
        self.stages = {stage.value: stage for stage in schedule.stages}
        self.is_matrix = schedule.instruction in ("mma", "wgmma")

    def check(self) -> None:
        domain, schedule, target = self.domain, self.schedule, self.target
        self.factors("axes", self.axes, schedule.minor)
        _need_axes("order", schedule.order or domain.parallel, domain.parallel, every=True)
        _need(schedule.resident >= 0, "`resident` must not be negative")
        _, threads = bindings.divide_domain(domain, schedule)
        _need(
            threads <= target.max_threads,
            f"it takes {threads} threads, and a block on {target.name} has {target.max_threads}",
        )
        for axis in domain.colliding:
            own = self.axes[axis]
            _need(
                target.has_threads
                or (own.vector == 1 and own.serial * own.step >= domain.extents[axis]),
                f"updates may collide along axis {axis}, so one block must take it, with no vector",
            )
        for axis, own in enumerate(self.axes):
            is_ordered = axis in domain.colliding or domain.stream is not None or self.is_matrix
            _need(
                own.streams == 1 or (own.step % own.streams == 0 and not is_ordered),
                f"the streams of axis {axis} must divide its step, and be 1 for a scatter, "
                "for attention and for matrix instructions",
            )
        self.instruction()
        _need(len(self.stages) == len(schedule.stages), "a value is staged twice")
        for stage in schedule.stages:
            self.stage(stage, threads)
        if schedule.epilogue.axes:
            self.epilogue(threads)
        for product in domain.products if self.is_matrix else ():
            self.matrix_product(product)
        size = shared_bytes(domain, schedule, target)
        _need(
            size <= target.shared_bytes,
            f"it takes {size} bytes of shared memory, and {target.name} has {target.shared_bytes}",
        )

    def factors(self, name: str, axes: Sequence[Factors], minor: Sequence[int]) -> None:
        domain, target = self.domain, self.target
        _need(
            len(axes) == len(self.all),
            f"`{name}` has {len(axes)} entries, and the kernel has {len(self.all)} axes",
        )
        _need_axes("minor", sorted({*minor}), self.all, every=False)
        for axis, x in enumerate(axes):
            if not target.has_threads:
                widths = [1, 4] if domain.widest(axis) <= 4 else [1]
            else:
                widths = [1, 2, 4, 8] if target.stored_as(F16).itemsize == 2 else [1, 2, 4]
            where = f"of axis {axis} in `{name}`"
            sizes = (x.serial, x.unroll, x.subgroup, x.register, x.lane, x.vector, x.streams)
            _need(min(sizes) > 0, f"the factors {where} must be positive")
            _need(x.threads.bit_count() == 1, f"the threads {where} must be a power of two")
            _need(x.vector in widths, f"the vector {where} must be one of {widths}")
            _need(x.serial * x.step < 2**30, f"the factors {where} are too large")
        for own in {axes_of(value) for op in domain.ops for value in op.results}:
            held = math.prod(axes[axis].step // axes[axis].threads for axis in own)
            _need(held <= MOST_HELD, f"a thread holds {held} elements, and {MOST_HELD} is the most")

    def helpers(
        self, name: str, axes: Sequence[Factors], whole: dict[int, int], threads: int
    ) -> None:
        """A stage or an epilogue goes over the `whole` of a step, with the kernel's own threads."""
        for axis, size in whole.items():
            _need(
                axes[axis].unroll == 1 and size % axes[axis].tile == 0,
                f"`{name}` must divide the {size} elements along axis {axis} into tiles",
            )
        own = math.prod(x.threads for x in axes)
        _need(own <= threads, f"`{name}` takes {own} threads, and the kernel has {threads}")

    def instruction(self) -> None:
        name, domain = self.schedule.instruction, self.domain
        offered = ["none", "outer", *sorted(self.target.instructions & {"mma", "wgmma"})]
        _need(name in offered, f"`instruction` must be one of {offered} on {self.target.name}")
        _need(name == "none" or domain.products, f"`{name}` needs a contraction")
        if not self.is_matrix:
            return
        sides = {axis for x in domain.products for axis in (x.row, x.column, x.depth)}
        for axis in set(self.all) - sides:
            _need(self.axes[axis].tile == 1, f"`{name}` needs a tile of 1 along axis {axis}")

    def stage(self, stage: Stage, threads: int) -> None:
        domain, name = self.domain, f"the stage of value {stage.value}"
        _need(0 <= stage.value < len(domain.ops), f"the kernel has no op at position {stage.value}")
        results = domain.ops[stage.value].results
        _need(results and axes_of(results[0]), f"{name} must name an op that makes a tile")
        value, own = results[0], axes_of(results[0])
        self.factors("copy", stage.copy, stage.minor)
        _need_axes("order", stage.order, own, every=True)
        _need_axes("span", stage.span, own, every=False)
        _need(stage.padding >= 0 and stage.depth > 0, f"{name} has a negative padding or no depth")
        is_index = isinstance(value.owner, kernel.IotaOp | kernel.FormulaOp)
        _need(not is_index, f"{name} names an index, and those are never kept")
        self.helpers("copy", stage.copy, {axis: self.axes[axis].step for axis in own}, threads)
        if stage.depth > 1:
            _need(
                not stage.span and all(stage.copy[a].tile == self.axes[a].step for a in own),
                f"{name} is fetched ahead, so one tile of `copy` must be all that it keeps",
            )
        _need(
            not stage.block
            or (stage.block > 0 and stage.span and domain.reductions == [value.owner]),
            f"{name} has a `block`, which needs a `span` of a kernel's only reduction",
        )
        cone = domain.cone([value])
        for inner in filter(None, (self.stages.get(domain.positions[op]) for op in cone[:-1])):
            stepped = {*inner.order} & {*own} - {*inner.span}
            _need(
                all(stage.copy[axis].tile == self.axes[axis].step for axis in stepped),
                f"{name} reads that of value {inner.value}, so it must copy whole steps",
            )
        _need(
            not self.schedule.epilogue.axes or {*own} & {*domain.reduced},
            f"{name} could be read in the epilogue, whose steps are not the kernel's",
        )
        if any(op in domain.reductions for op in cone[:-1]):
            # It would otherwise run again, on a row that an in-place kernel has begun to overwrite.
            for axis in {*own} & {*domain.parallel}:
                copy, whole = stage.copy[axis], self.axes[axis]
                _need(
                    (copy.tile, copy.vector) == (whole.step, whole.vector)
                    and whole.unroll == 1
                    and axis not in stage.span,
                    f"{name} follows a reduction, so it must keep the kernel's tile of axis {axis}",
                )
        if any(op in domain.reductions for op in cone):
            _need(
                threads == 1 and stage.depth == 1 and not self.schedule.online,
                f"{name} follows a reduction, which needs one thread, depth 1 and no `online`",
            )
        _need(
            not stage.asynchronous or "copy_async" in self.target.instructions,
            f"{self.target.name} has no asynchronous copies",
        )
        users = [use.operation for use in value.uses]
        formats = {x.precision.data if isinstance(x, kernel.ContractOp) else None for x in users}
        _need(
            not stage.narrow
            or (self.is_matrix and len(formats) == 1 and formats <= kernel.HALVES.keys()),
            f"{name} is `narrow`, so only matrix instructions of one 16-bit format may use it",
        )
        _need(
            not stage.swizzled or self.schedule.instruction == "wgmma",
            f"{name} is `swizzled`, which is for `wgmma`",
        )
        _need(
            not stage.single or (stage.depth == 2 and not stage.asynchronous),
            f"{name} is `single`, so it must be fetched one step ahead, through registers",
        )
        if stage.bulk:
            _need("copy_box" in self.target.instructions, f"{self.target.name} has no bulk copies")
            _need(
                stage.swizzled
                and stage.asynchronous
                and len(own) > 1
                and staged_window(domain, self.schedule, stage),
                f"{name} is `bulk`, so it must be a `swizzled` and `asynchronous` factor, "
                "whose rows lie evenly in memory at multiples of 16 bytes",
            )

    def epilogue(self, threads: int) -> None:
        domain, epilogue = self.domain, self.schedule.epilogue
        stores = [access for access in domain.accesses if access.is_store]
        _need(
            self.schedule.instruction != "none"
            and len(domain.products) == len(domain.reductions)
            and domain.stream is None
            and all({*store.axes} <= {*domain.parallel} for store in stores),
            "an epilogue needs an instruction, and a kernel that only stores what follows products",
        )
        self.factors("epilogue", epilogue.axes, epilogue.minor)
        wide = {axis for axis in domain.parallel if self.axes[axis].tile > 1}
        _need(
            len(epilogue.minor) == 2 and wide <= {*epilogue.minor} <= {*domain.parallel},
            "an epilogue's `minor` must name the two parallel axes that the tiles lie along",
        )
        _need(
            all(self.axes[axis].serial == self.axes[axis].unroll == 1 for axis in domain.parallel),
            "an epilogue takes the stages' memory, so a block must have only one tile of results",
        )
        _need(epilogue.padding >= 0, "an epilogue's padding must not be negative")
        tiles = {axis: self.axes[axis].tile for axis in domain.parallel}
        self.helpers("epilogue", epilogue.axes, tiles, threads)

    def matrix_product(self, product: Product) -> None:
        """Tensor cores fix where each element is held. See `dialects/kernel/layout.py`."""
        name, format = self.schedule.instruction, product.format
        _need(format, f"`{name}` needs f32 sums, and a precision of tf32, bf16 or f16")
        _need(None not in (product.row, product.column), f"`{name}` needs rows and columns")
        assert format and product.row is not None and product.column is not None
        row, column = sorted((product.row, product.column), key=lambda axis: -self.axes[axis].lane)
        rows, columns, deep = (self.axes[axis] for axis in (row, column, product.depth))
        divisions, _ = bindings.divide_domain(self.domain, self.schedule)
        _need(
            [(x.lane, x.vector) for x in (rows, columns, deep)] == [(8, 1), (4, 2), (4, 2)]
            and rows.register % 2 == 0
            and all(
                divisions[a].preference < divisions[row].preference for a in (column, product.depth)
            ),
            f"`{name}` needs rows of 8 lanes and even registers, which `minor` puts after the "
            "columns and the contracted axis, each of 4 lanes and a vector of 2",
        )
        unit = kernel.instruction_depth(format)
        _need(
            deep.subgroup == 1 and deep.tile % unit == 0,
            f"`{name}` contracts a multiple of {unit} elements, within a subgroup",
        )
        if name == "wgmma":
            _need(
                rows.register == 2
                and rows.subgroup % 4 == 0
                and columns.subgroup == 1
                and columns.tile <= 256,
                "`wgmma` takes 64 rows in 4 subgroups, and at most 256 columns in each",
            )
        for side in (product.lhs, product.rhs):
            across = row if row in side.axes else column
            if stage := self.stages.get(side.position):
                self.matrix_stage(stage, across, product.depth, format)
            elif name == "wgmma":
                _need(
                    across == row and format != "tf32" and self.domain.stream is not None,
                    "`wgmma` needs its factors staged, but for 16-bit rows in attention",
                )

    def matrix_stage(self, stage: Stage, across: int, depth: int, format: str) -> None:
        name = f"the stage of value {stage.value}"
        _need(stage.narrow == (format != "tf32"), f"{name} must be `narrow` if {format} is")
        _need(
            {*stage.order[-2:]} == {across, depth} and not stage.span,
            f"{name} must have no `span`, and axes {across} and {depth} last in its `order`",
        )
        if self.schedule.instruction == "wgmma":
            width = kernel.SWIZZLE_BYTES // kernel.FACTOR_STORAGE[format].itemsize
            _need(
                stage.swizzled
                and not stage.padding
                and self.axes[stage.order[-1]].tile % width == 0
                and (stage.narrow or stage.order[-1] == depth),
                f"{name} must be `swizzled`, with no padding, in rows of {width} elements; "
                "for tf32 these run along the contracted axis",
            )
        elif stage.narrow:
            _need(
                stage.padding % 8 == 0 and self.axes[across].register % 2 == 0,
                f"{name} is read 16 rows at a time, which must start at multiples of 8 elements",
            )
