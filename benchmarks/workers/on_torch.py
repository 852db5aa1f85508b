"""PyTorch: eager and compiled, and on a GPU each of them replayed as a CUDA graph too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks import data
from benchmarks.data import Samples, Tree
from benchmarks.workers import torch_programs
from benchmarks.workers.protocol import Job, Way, serve
from benchmarks.workers.torch_programs import Call
from benchmarks.workloads import Workload


def upload(arrays: Tree, device: str, floats: torch.dtype) -> Tree:
    def tensor(array: Any) -> torch.Tensor:
        x = torch.from_numpy(array).to(device, copy=True)
        if not x.is_floating_point():
            return x.long()
        return x.to(floats) if x.ndim else x  # Fused Adam counts its steps in f32.

    return data.map_tree(tensor, arrays)


def sample(result: Tree) -> Samples:
    return data.sample(result, lambda x, at: x.detach().flatten()[torch.from_numpy(at)].tolist())


def uncompiled(function: Any) -> Any:
    return function


def captured(call: Call) -> Call:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call()
    with torch.cuda.graph(graph, stream=stream):
        result = call()
    return lambda: (graph.replay(), result, call)[1]  # The graph needs what `call` keeps alive.


def ways(job: Job, workload: Workload) -> dict[str, Callable[[], Way]]:
    if workload.program == "onnx":
        return {}
    device, arrays = job["platform"], workload.arrays()
    floats = torch.bfloat16 if workload.precision == "bf16" else torch.float32
    torch.backends.cuda.matmul.allow_tf32 = workload.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = workload.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    synchronize = getattr(torch, device).synchronize

    def prepare(program: Callable[..., Call], compile: Any, as_graph: bool) -> Way:
        call = program(compile, *upload(arrays, device, floats), **workload.options)
        synchronize()
        settle = partial(captured, call) if as_graph else None
        return Way(call, lambda _: synchronize(), sample, settle)

    program = getattr(torch_programs, workload.program)
    forms = {"eager": (program, uncompiled)}
    if workload.program not in torch_programs.LIBRARY_CALLS:
        forms["compiled"] = (program, partial(torch.compile, dynamic=False))
    if workload.program == "lstm":
        forms["nn.LSTM"] = (torch_programs.lstm_module, uncompiled)
    if workload.program == "attention" and workload.precision == "bf16" and device == "cuda":
        forms["cuDNN"] = (torch_programs.attention_cudnn, uncompiled)
    # A graph is never slower, and its first call includes that of the form it replays.
    as_graph = device == "cuda"
    suffix = ", CUDA graph" if as_graph else ""
    found = {name + suffix: partial(prepare, *form, as_graph) for name, form in forms.items()}
    return {**found, "eager": partial(prepare, program, uncompiled, False)}


if __name__ == "__main__":
    serve(ways)
