"""Printing a lowered module as WebAssembly text, host program included.

The module imports `env.memory`, and exports each host function. That takes the address of a
*frame* of i32 words: the program's number, the address of the caller's scratch memory, the address
of each of the plan's memories, and room for the plan's scalars. A function with callbacks also
imports `env.callback`, which receives the callback's place among the plan's callback steps.

A *timed* module imports `env.clock`. It calls that with `START` before each launch or copy, and
afterwards with the kernel's number or with `COPY`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan as plans
from stepwell.backends.plan import Artifact, Step, View
from stepwell.backends.wasm import pool
from stepwell.backends.wasm.kernels import KernelPrinter
from stepwell.dialects.replay import functions

FRAME_HEADER = 2
START, COPY = -2, -1


@dataclass(frozen=True)
class Printed:
    text: str
    scratch_bytes: int
    """What each thread needs."""
    functions: dict[str, Artifact[str]]
    is_parallel: bool
    """Whether the module exports `worker`."""


def print_module(module: ModuleOp) -> str:
    return print_program(module).text


def print_program(
    module: ModuleOp, *, relaxed: bool = True, threads: bool = True, timed: bool = False
) -> Printed:
    """With `threads` the memory is shared, and large launches are offered to workers."""
    ops = plans.kernels(module)
    names = [f"$k{n}.{_identifier(op.symbol.data)}" for n, op in enumerate(ops)]
    printers = [KernelPrinter(op, relaxed=relaxed) for op in ops]
    parts = [printer.print(name) for printer, name in zip(printers, names, strict=True)]
    hosts = _HostPrinter([op.grid.data for op in ops], threads, timed)
    artifacts = {}
    for function in functions(module):
        name = function.sym_name.data
        artifacts[name] = plans.flatten(module, names, name)
        parts.append(hosts.function(name, artifacts[name]))
    imports = [f'  (import "env" "memory" (memory 1 65536{" shared" if threads else ""}))']
    if hosts.callbacks:
        imports.append('  (import "env" "callback" (func $callback (param i32)))')
    if timed:
        imports.append('  (import "env" "clock" (func $clock (param i32)))')
    if hosts.tasks:
        names = [f"$task{number}" for number in range(len(hosts.tasks))]
        parts += [*hosts.tasks, f"  (table funcref (elem {' '.join(names)}))", pool.FUNCTIONS]
    text = "\n".join(["(module", *imports, *parts]) + ")\n"
    scratch_bytes = max((printer.scratch_bytes for printer in printers), default=0)
    return Printed(text, scratch_bytes, artifacts, bool(hosts.tasks))


def _identifier(symbol: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in symbol)


def _word(position: int) -> str:
    return f"(i32.load offset={4 * position} (local.get $frame))"


class _HostPrinter:
    def __init__(self, grids: Sequence[int], threads: bool, timed: bool) -> None:
        self.grids, self.threads, self.timed = grids, threads, timed
        self.tasks: list[str] = []
        self.callbacks = 0
        self.names: Sequence[str] = ()
        self.first_scalar = 0

    def function(self, name: str, artifact: Artifact[str]) -> str:
        plan, self.names = artifact.plan, artifact.kernels
        memories = len(plan["arguments"]) + len(plan["allocations"]) + len(artifact.constants)
        self.first_scalar = FRAME_HEADER + memories
        exported = "".join(
            c if c == _identifier(c) else "".join(f"\\{b:02x}" for b in c.encode()) for c in name
        )
        lines = [
            *(self.set(i, f"(i32.const {first})") for i, first in enumerate(plan["scalars"])),
            *self.steps(plan["steps"]),
        ]
        head = f'  (func (export "{exported}") (param $frame i32) (local $block i32)'
        return "\n".join([head, *(f"    {line}" for line in lines)]) + ")"

    def get(self, scalar: int) -> str:
        return _word(self.first_scalar + scalar)

    def set(self, scalar: int, value: str) -> str:
        return f"(i32.store offset={4 * (self.first_scalar + scalar)} (local.get $frame) {value})"

    @staticmethod
    def address(view: View) -> str:
        base = _word(FRAME_HEADER + view["memory"])
        return f"(i32.add {base} (i32.const {view['offset']}))" if view["offset"] else base

    def steps(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if self.timed and step["op"] in ("launch", "copy"):
                yield f"(call $clock (i32.const {START}))"
                yield from self.step(step)
                yield f"(call $clock (i32.const {step.get('kernel', COPY)}))"
            else:
                yield from self.step(step)

    def nested(self, steps: Sequence[Step]) -> Iterator[str]:
        return (f"  {line}" for line in self.steps(steps))

    def step(self, step: Step) -> Iterator[str]:
        going = f"(i32.eqz {pool.INTERRUPTED})" if self.threads else "(i32.const 1)"
        if step["op"] == "launch":
            yield self.launch(step)
        elif step["op"] == "copy":
            target, source = self.address(step["target"]), self.address(step["source"])
            yield f"(memory.copy {target} {source} (i32.const {step['source']['bytes']}))"
        elif step["op"] == "read":
            sign, bits = "s" if step["signed"] else "u", 8 * step["buffer"]["bytes"]
            value = (
                f"(i32.load{f'{bits}_{sign}' if bits < 32 else ''} {self.address(step['buffer'])})"
            )
            yield self.set(
                step["scalar"], f"(i32.ge_{sign} {value} (i32.const {step['threshold']}))"
            )
        elif step["op"] == "callback":
            yield f"(call $callback (i32.const {self.callbacks}))"
            self.callbacks += 1
        elif step["op"] == "for":
            counter = step["scalar"]
            yield self.set(counter, f"(i32.const {step['start']})")
            more = f"(i32.lt_s {self.get(counter)} (i32.const {step['stop']}))"
            yield f"(loop (if (i32.and {more} {going}) (then"
            yield from self.nested(step["body"])
            yield f"  {self.set(counter, f'(i32.add {self.get(counter)} (i32.const 1))')} (br 1))))"
        elif step["op"] == "while":
            yield "(loop"
            yield from self.nested(step["test"])
            yield f"(if (i32.and {self.get(step['scalar'])} {going}) (then"
            yield from self.nested(step["body"])
            yield "  (br 1))))"
        else:
            yield f"(if {self.get(step['scalar'])} (then"
            yield from self.nested(step["then"])
            yield ") (else"
            yield from self.nested(step["otherwise"])
            yield "))"

    def launch(self, step: plans.Launch) -> str:
        name, grid = self.names[step["kernel"]], self.grids[step["kernel"]]
        arguments = " ".join([*map(self.address, step["buffers"]), *map(self.get, step["scalars"])])
        if grid == 1:
            return f"(call {name} (i32.const 0) {_word(1)} {arguments})"
        if not self.threads:
            call = f"(call {name} (local.get $block) {_word(1)} {arguments})"
            count = "(local.tee $block (i32.add (local.get $block) (i32.const 1)))"
            again = f"(br_if 0 (i32.lt_u {count} (i32.const {grid})))"
            return f"(local.set $block (i32.const 0)) (loop {call} {again})"
        number = len(self.tasks)
        self.tasks.append(
            f"  (func $task{number} (param $block i32) (param $scratch i32) (param $frame i32)\n"
            f"    (call {name} (local.get $block) (local.get $scratch) {arguments}))"
        )
        return f"(call $launch (i32.const {number}) (i32.const {grid}) (local.get $frame))"
