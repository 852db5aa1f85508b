"""Which of a kernel's arguments can share a buffer, and the kernels in which they do."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects import kernel
from stepwell.dialects.builder import Value, build, located
from stepwell.dialects.replay import replay
from stepwell.dialects.types import Kind, type_of
from stepwell.passes.kernel_table import KernelTable, stem


class Aliasing:
    def __init__(self, module: ModuleOp) -> None:
        self.table = KernelTable(module)
        self._overwritable: dict[tuple[str, int], frozenset[int]] = {}
        self._variants: dict[object, str] = {}

    def overwritable(self, symbol: str, output: int) -> frozenset[int]:
        """The arguments of which the kernel reads only the element that it writes to `output`."""
        if (symbol, output) not in self._overwritable:
            arguments = self.table.kernels[symbol].body.block.args
            (store,) = (use.operation for use in arguments[output].uses)
            assert isinstance(store, kernel.StoreOp)
            self._overwritable[symbol, output] = frozenset(
                argument.index
                for argument in arguments
                if all(
                    isinstance(load := use.operation, kernel.LoadOp)
                    and load.index is store.index
                    and type_of(load.result).size == type_of(store.operands[2]).size
                    for use in argument.uses
                )
            )
        return self._overwritable[symbol, output]

    def specialise(
        self, symbol: str, arguments: Sequence[Value], parity: int | None = None
    ) -> tuple[str, list[Value]]:
        """A kernel that does the same and takes each distinct argument once.

        With a `parity`, its loop counter counts pairs of steps, and it does that one of each pair.
        """
        distinct = list(dict.fromkeys(arguments))
        if all(argument.type.kind is Kind.BUFFER for argument in distinct):
            parity = None
        if len(distinct) == len(arguments) and parity is None:
            return symbol, distinct
        pattern, general = tuple(map(distinct.index, arguments)), self.table.kernels[symbol]

        def adapted(x: Value) -> Value:
            if parity is None or x.type.kind is Kind.BUFFER:
                return x
            return kernel.index_value(kernel.variable(x) * 2 + parity)

        def body(*merged: Value) -> list[Value]:
            return replay(general.body, [adapted(merged[i]) for i in pattern])

        if (key := (symbol, pattern, parity)) not in self._variants:
            with located(general.location):
                region = build([argument.type for argument in distinct], body, kernel.EndOp)
                self._variants[key] = self.table.add(stem(symbol), region)
        return self._variants[key], distinct
