"""A whole `.cu` file: the kernels, and for each function a C++ launcher that follows its plan."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp

from stepwell.backends import plan
from stepwell.backends.cuda.printer import Source, print_kernel, program
from stepwell.backends.gpu.pool import size_class
from stepwell.dialects.replay import functions
from stepwell.passes.base import donated_arguments

_HELPERS = """\
#define STEPWELL_TRY(call) \\
  do { if (const cudaError_t error = (call)) return error; } while (false)

template <typename... Parameters, typename... Arguments>
static cudaError_t launch(void (*kernel)(Parameters...), unsigned grid, unsigned threads,
                          int shared, cudaStream_t stream, Arguments... arguments) {
  const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
  if (shared) STEPWELL_TRY(cudaFuncSetAttribute((const void*)kernel, limit, shared));
  void* slots[] = {&arguments..., nullptr};
  return cudaLaunchKernel((const void*)kernel, grid, threads, slots, shared, stream);
}

// Waits for an integer that a kernel wrote, and tells whether it has reached `threshold`.
template <typename T>
static cudaError_t reached(const char* place, i32 threshold, cudaStream_t stream, i32& answer) {
  T number;
  STEPWELL_TRY(cudaMemcpyAsync(&number, place, sizeof number, cudaMemcpyDeviceToHost, stream));
  STEPWELL_TRY(cudaStreamSynchronize(stream));
  answer = double(number) >= threshold;
  return cudaSuccess;
}
"""


_MAP_HELPER = """\
#include <cuda.h>

static cudaError_t encode(tensor_map& map, char* buffer, int itemsize,
                          const cuuint64_t (&extents)[3], const cuuint64_t (&strides)[2],
                          const cuuint32_t (&box)[3]) {
  decltype(&cuTensorMapEncodeTiled) function;
  STEPWELL_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&function,
                                                12000, cudaEnableDefault));
  const cuuint32_t steps[] = {1, 1, 1};
  const auto type = itemsize == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return function((CUtensorMap*)&map, type, 3, buffer, extents, strides, box, steps,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
      ? cudaErrorInvalidValue : cudaSuccess;
}
"""


def print_module(module: ModuleOp) -> str:
    """NVRTC sees only the kernels; nvcc builds the launchers too."""
    sources = [print_kernel(op) for op in plan.kernels(module)]
    launchers = []
    for function in functions(module):
        name, donated = function.sym_name.data, donated_arguments(function)
        written = [i for i, argument in enumerate(function.args) if argument in donated]
        launchers.append(_Launcher(name, plan.flatten(module, sources, name), written).text())
    helpers = [_HELPERS, _MAP_HELPER] if any(source.maps for source in sources) else [_HELPERS]
    host = ["#ifndef __CUDACC_RTC__", *helpers, *launchers, "#endif\n"] if launchers else []
    return "\n".join([program(sources), *host])


class _CallsBackError(Exception):
    """A plan has a step that only Python can take."""


class _Launcher:
    def __init__(self, name: str, artifact: plan.Artifact[Source], donated: Sequence[int]) -> None:
        self.name = "stepwell_" + re.sub(r"[^A-Za-z0-9_]", lambda m: f"_x{ord(m[0]):x}_", name)
        self.artifact, self.plan, self.donated = artifact, artifact.plan, donated

    def text(self) -> str:
        try:
            steps = list(self.steps(self.plan["steps"]))
        except _CallsBackError:
            return f"// {self.name} has no launcher, because it calls back into Python.\n"
        count, results = len(self.plan["arguments"]), self.plan["results"]
        sizes = [*self.plan["arguments"], *self.plan["allocations"]]
        places = {m: f"argument{m}" for m in range(count)}
        places |= {m: f"result{i}" for i, m in enumerate(results) if m >= count}
        written = {*results, *self.donated}
        parameters = [
            f"    {'' if m in written else 'const '}void* {name},  // {sizes[m]} bytes"
            + (f"; becomes result {results.index(m)}" if m < count and m in results else "")
            for m, name in places.items()
        ]
        scratch = [m for m in range(len(sizes)) if m not in places]
        *offsets, total = itertools.accumulate((size_class(sizes[m]) for m in scratch), initial=0)
        places |= {m: f"workspace + {n}" for m, n in zip(scratch, offsets, strict=True)}
        body = [f"char* const m{m} = (char*){place};" for m, place in sorted(places.items())]
        constants = []
        for m, data in enumerate(self.artifact.constants, len(sizes)):
            symbol = f"{self.name}_constant{m}"
            numbers = textwrap.indent("\n".join(_rows(data or b"\0")), "  ")
            constants.append(f"__device__ __align__(16) u8 {symbol}[] = {{\n{numbers}\n}};")
            body += [f"char* m{m};", _try(f"cudaGetSymbolAddress((void**)&m{m}, {symbol})")]
        body += [f"i32 n{number} = {value};" for number, value in enumerate(self.plan["scalars"])]
        if maps := max((len(kernel.maps) for kernel in self.artifact.kernels), default=0):
            body.append(f"tensor_map maps[{maps}];")
        lines = [
            *constants,
            f'extern "C" const size_t {self.name}_workspace_bytes = {total};\n',
            "// Queues the work on `stream`. All memory is on the device, and aligned to 16 bytes.",
            f'extern "C" cudaError_t {self.name}(',
            *parameters,
            "    void* workspace, cudaStream_t stream) {",
            *_indented([*body, *steps, "return cudaSuccess;"]),
            "}\n",
        ]
        return "\n".join(lines)

    def steps(self, steps: list[plan.Step]) -> Iterator[str]:
        for step in steps:
            match step["op"]:
                case "launch":
                    yield from _launch(self.artifact.kernels[step["kernel"]], step)
                case "copy":
                    ends = f"{_address(step['target'])}, {_address(step['source'])}"
                    kind = "cudaMemcpyDeviceToDevice"
                    yield _try(
                        f"cudaMemcpyAsync({ends}, {step['source']['bytes']}, {kind}, stream)"
                    )
                case "read":
                    type = f"{'i' if step['signed'] else 'u'}{8 * step['buffer']['bytes']}"
                    place, answer = _address(step["buffer"]), f"n{step['scalar']}"
                    yield _try(f"reached<{type}>({place}, {step['threshold']}, stream, {answer})")
                case "for":
                    n = f"n{step['scalar']}"
                    yield f"for ({n} = {step['start']}; {n} < {step['stop']}; {n}++) {{"
                    yield from [*_indented(self.steps(step["body"])), "}"]
                case "while":
                    test = [*self.steps(step["test"]), f"if (!n{step['scalar']}) break;"]
                    yield from ["for (;;) {", *_indented([*test, *self.steps(step["body"])]), "}"]
                case "if":
                    yield from [f"if (n{step['scalar']}) {{", *_indented(self.steps(step["then"]))]
                    yield from ["} else {", *_indented(self.steps(step["otherwise"])), "}"]
                case "callback":
                    raise _CallsBackError


def _launch(kernel: Source, step: plan.Launch) -> Iterator[str]:
    shape = f"{kernel.grid}, {kernel.threads}, {kernel.dynamic_shared_bytes}"
    arguments = [*map(_address, step["buffers"]), *(f"n{n}" for n in step["scalars"])]
    for number, each in enumerate(kernel.maps):
        lists = (f"{{{', '.join(map(str, x))}}}" for x in (each.extents, each.strides, each.box))
        place, name = arguments[each.buffer], f"maps[{number}]"
        yield _try(f"encode({name}, {place}, {each.itemsize}, {', '.join(lists)})")
        arguments.append(name)
    yield _try(f"launch({', '.join([kernel.name, shape, 'stream', *arguments])})")


def _address(view: plan.View) -> str:
    return f"m{view['memory']}" + (f" + {view['offset']}" if view["offset"] else "")


def _try(call: str) -> str:
    return f"STEPWELL_TRY({call});"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _rows(data: bytes) -> Iterator[str]:
    return ("".join(f"{byte}," for byte in data[i : i + 24]) for i in range(0, len(data), 24))
