"""The meaning of bulk copies. A box spoils its place when it starts, and fills it when awaited.

A signal holds the boxes that make a round in its upper half, and those started in its lower.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from stepwell.backends.reference.blocks import Blocks, unspecified
from stepwell.backends.reference.races import Access
from stepwell.backends.reference.tensors import Array
from stepwell.dialects import kernel
from stepwell.dialects.types import I64, U64, scalar, tile, type_of
from stepwell.passes.sizes import ceil_div


def _signals(blocks: Blocks, op: Operation, index: Array, buffer: int = 0) -> tuple[Array, Array]:
    """The memory of the signals, and the place of one for each block that is here."""
    blocks.converge(op)
    is_first = blocks.threads == 0
    elements, _, places = blocks.access(op, Access.READ, index, is_first, scalar(U64), buffer)
    return elements, places


def _arm(blocks: Blocks, op: kernel.ArmOp, _: Array) -> None:
    blocks.converge(op)
    count = type_of(op.signals).size
    index, type = np.arange(count)[:, None, None], tile([count], U64)
    elements, _, places = blocks.access(op, Access.WRITE, index, blocks.threads == 0, type)
    elements[places] = op.boxes.data << 32


def _copy(blocks: Blocks, op: kernel.CopyBoxOp, *operands: Array) -> None:
    index, origin, signal, row, column = (operands[i].astype(I64) for i in (1, 3, 5, 6, 7))
    dtype, threads = type_of(op.source).dtype, blocks.threads
    if (blocks.active & ((origin | column) * dtype.itemsize % kernel.BOX_ALIGNMENT != 0)).any():
        blocks.fault(op, "misaligned box")
    counts, signals = _signals(blocks, op, signal, buffer=4)
    counts[signals] += 1

    # The threads stand in for the engine, and share its work.
    width = kernel.SWIZZLE_BYTES // dtype.itemsize
    size = op.height.data * width
    type = tile([ceil_div(size, threads.size)], dtype)
    position = np.arange(type.size)[:, None, None] * threads.size + threads
    i, j, (rows, columns) = row + position // width, column + position % width, op.extents.data
    inside = (position < size) & (i >= 0) & (i < rows) & (j >= 0) & (j < columns)
    values = blocks.read(op, origin + i * op.stride.data + j, inside, type, buffer=2)
    elements, taking, places = blocks.access(
        op, Access.WRITE, index + position, position < size, type
    )
    elements[places] = unspecified(scalar(dtype))
    told = np.zeros_like(blocks.blocks)
    told[blocks.active[:, 0], 0] = signals
    waiting = blocks.boxes.setdefault(op.signals, [])
    waiting.append((elements, places, values[taking], np.broadcast_to(told, taking.shape)[taking]))


def _await(blocks: Blocks, op: kernel.AwaitBoxesOp, _: Array, signal: Array, round: Array) -> None:
    counts, signals = _signals(blocks, op, signal)
    blocks.read(op, signal, None, scalar(U64))  # This is a race unless a barrier followed `arm`.
    boxes, started = np.divmod(counts[signals].astype(I64), 2**32)
    rounds = np.broadcast_to(round, blocks.active.shape)[blocks.active[:, 0], 0] + 1
    if (started != rounds * boxes).any():
        blocks.fault(op, "the boxes that were started do not end this round")
    waiting = []
    for elements, places, values, told in blocks.boxes[op.signals]:
        arrives = np.isin(told, signals)
        elements[places[arrives]] = values[arrives]
        if not arrives.all():
            waiting.append((elements, places[~arrives], values[~arrives], told[~arrives]))
    blocks.boxes[op.signals] = waiting


MEANINGS: dict[type[Operation], Callable[..., Any]] = {
    kernel.ArmOp: _arm,
    kernel.CopyBoxOp: _copy,
    kernel.AwaitBoxesOp: _await,
}
