"""The kernels of a module, in which no two have the same structure."""

from __future__ import annotations

from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Region

from stepwell.dialects.builder import builder
from stepwell.dialects.kernel import CallOp, KernelOp, LaunchOp
from stepwell.dialects.op import param_definitions
from stepwell.dialects.params import Int, Name
from stepwell.dialects.replay import fingerprint, functions


class KernelTable:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.kernels = {op.symbol.data: op for op in module.ops if isinstance(op, KernelOp)}
        self._symbols: dict[object, str] = {}
        self._counts = Counter[str]()
        self._host = next(iter(functions(module)), None)

    def add(
        self,
        name: str,
        body: Region,
        form: str = "domain",
        grid: int = 1,
        threads: int = 1,
        resident: int = 0,
    ) -> str:
        """The symbol of a kernel with this body, which is named after `name` if it is new."""
        key = (form, grid, threads, fingerprint(body))
        if key not in self._symbols:
            while (symbol := f"{name}_{self._counts[name]}") in self.kernels:
                self._counts[name] += 1
            defaults = {param: x for param, (_, x) in param_definitions(KernelOp).items() if x}
            properties: dict[str, Attribute] = defaults | {
                "symbol": Name(symbol),
                "form": Name(form),
                "grid": Int(grid),
                "threads": Int(threads),
                "resident": Int(resident),
            }
            op = KernelOp.create(properties=properties, regions=[body], location=builder.location)
            assert self._host is not None
            self.module.body.block.insert_op_before(op, self._host)
            self.kernels[symbol], self._symbols[key] = op, symbol
        return self._symbols[key]

    def drop_unused(self) -> None:
        hosts = (op for function in functions(self.module) for op in function.walk())
        used = {op.symbol.data for op in hosts if isinstance(op, CallOp | LaunchOp)}
        for symbol in self.kernels.keys() - used:
            self.module.body.block.detach_op(self.kernels.pop(symbol))


def stem(symbol: str) -> str:
    """A kernel's name without its number."""
    return symbol.rstrip("0123456789").removesuffix("_")
