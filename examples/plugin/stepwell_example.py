"""One of each thing that a package can add to Stepwell. pyproject.toml names them."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region
from xdsl.irdl import irdl_op_definition, prop_def

from stepwell import compiler
from stepwell.backends import plan
from stepwell.backends.webgpu.capabilities import WEBGPU
from stepwell.compiler import Value, alu, tensor, types
from stepwell.dialects.params import Int


@irdl_op_definition
class RmsNormOp(compiler.CompositeOp):
    """`x`, scaled so that its root mean square along `axis` is one.

    (C1) `x` has that axis.
    """

    name = "example.rms_norm"
    axis = prop_def(Int)

    @staticmethod
    def decompose(x: Value, *, axis: int) -> Value:
        compiler.require(0 <= axis < x.rank, "(C1) {} has no axis {}", x.type, axis)
        scale = alu.rsqrt(tensor.reduce(x * x, "add", [axis]) / x.shape[axis] + 1e-6)
        return x * tensor.broadcast(scale, x.shape, [a for a in range(x.rank) if a != axis])


def rms_norm(x: Value, axis: int) -> Value:
    """For arrays, write `compiler.bind(rms_norm, x, axis=1)`."""
    return compiler.emit(RmsNormOp, x, axis=axis)


@dataclasses.dataclass(frozen=True)
class NormsInF32(compiler.FunctionPass):
    """Computes each `example.rms_norm` of f16 in f32, where the squares do not overflow."""

    name = "norms-in-f32"

    def rewrite(self, body: Region) -> Region:
        def rule(op: Operation, operands: list[Value]) -> Value | None:
            if not isinstance(op, RmsNormOp) or operands[0].dtype != types.F16:
                return None
            wide = rms_norm(alu.convert(operands[0], dtype=types.F32), op.axis.data)
            return alu.convert(wide, dtype=types.F16)

        return compiler.rebuild(body, rule)


TINY_GPU = dataclasses.replace(WEBGPU, name="tiny", max_buffers=4)


def draw(module: ModuleOp) -> str:
    """Graphviz source, with a node for each launch and a cluster for each loop or branch."""
    artifact = plan.flatten(module, plan.kernels(module))

    def lines(steps: list[plan.Step], prefix: str) -> Iterator[str]:
        for number, step in enumerate(steps):
            name = f"{prefix}_{number}"
            if step["op"] == "launch":
                kernel = artifact.kernels[step["kernel"]]
                label = f"{kernel.symbol.data}: {len(step['buffers'])} buffers"
                yield f"{name} [label={json.dumps(label)}]"
            for part in ("test", "body", "then", "otherwise"):
                if part in step:
                    yield f'subgraph cluster_{name}_{part} {{ label="{step["op"]} {part}"'
                    yield from [*lines(step[part], f"{name}_{part}"), "}"]

    return "\n".join(["digraph {", *lines(artifact.plan["steps"], "step"), "}\n"])


TINY = compiler.Target("tiny", "dot", record=f"{__name__}:TINY_GPU", printer=f"{__name__}:draw")
"""A GPU whose kernels take at most four buffers. Its "source" is a picture of the launches."""
