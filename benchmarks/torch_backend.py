"""A transformer block's training step under `torch.compile`: Stepwell beside Inductor.

    python -m benchmarks.torch_backend [--device cuda] [--dtype bfloat16] [--batch 8] ...

Each contender has a process of its own, with empty caches. A step is the forward and the backward
pass, and its gradients are checked against eager code in float64.
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
from torch import nn

CONTENDERS: dict[str, dict[str, Any] | None] = {
    "eager": None,
    "inductor": {},
    "inductor, CUDA graphs": {"mode": "reduce-overhead"},
    "stepwell": {"backend": "stepwell"},
}
CACHES = ("STEPWELL_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
TOLERANCES = {"float32": 1e-4, "tf32": 5e-3, "bfloat16": 5e-2}


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def measure(options: argparse.Namespace) -> dict[str, float]:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = options.dtype == "tf32"
    place = options.device, torch.bfloat16 if options.dtype == "bfloat16" else torch.float32
    block = Block(options.width, options.heads).to(*place)
    x, cotangent = torch.randn(2, options.batch, options.length, options.width).to(*place)

    def gradients(model: Any, x: torch.Tensor, cotangent: torch.Tensor) -> Any:
        return torch.autograd.grad(model(x), [x, *model.parameters()], cotangent)

    x = x.clone().requires_grad_()
    exact = gradients(copy.deepcopy(block).double(), x.double(), cotangent.double())
    synchronize = getattr(torch, options.device).synchronize

    def timed(count: int) -> tuple[float, Any]:
        synchronize()
        start = time.perf_counter()
        for _ in range(count):
            result = None  # Frees the step before, as `zero_grad` does.
            torch.compiler.cudagraph_mark_step_begin()
            result = gradients(model, x, cotangent)
        synchronize()
        return (time.perf_counter() - start) / count, result

    settings = CONTENDERS[options.contender]
    model = block if settings is None else torch.compile(block, fullgraph=True, **settings)
    first = timed(1)[0]
    timed(5)
    count = max(1, round(0.2 / timed(3)[0]))
    warm = statistics.median(timed(count)[0] for _ in range(7))
    errors = [(x - y).norm() / y.norm() for x, y in zip(timed(1)[1], exact, strict=True)]
    return {"first": first, "warm": warm, "error": torch.stack(errors).max().item()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=TOLERANCES, default="bfloat16")
    for name, default in {"batch": 8, "length": 512, "width": 768, "heads": 12}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--contender", choices=CONTENDERS, help="measure only this, as JSON")
    options = parser.parse_args()
    if options.contender:
        print(json.dumps(measure(options)))
        return 0
    hardware = torch.cuda.get_device_name() if options.device == "cuda" else "the CPU"
    shape = f"{options.batch} x {options.length} x {options.width}, {options.dtype}"
    print(f"{shape}, on {hardware}, with PyTorch {torch.__version__}\n")
    print("| back end | warm step, ms | first call, s | relative error |\n|---|--:|--:|--:|")
    failed = False
    for name in (x for x in CONTENDERS if options.device == "cuda" or "CUDA" not in x):
        with tempfile.TemporaryDirectory() as folder:
            caches = {variable: f"{folder}/{variable}" for variable in CACHES}
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--contender", name]
            run = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE)
        row = json.loads(run.stdout.splitlines()[-1]) if run.returncode == 0 else None
        if row and row["error"] < TOLERANCES[options.dtype]:
            cells = f"{1000 * row['warm']:.3f} | {row['first']:.2f} | {row['error']:.1e}"
        else:
            cells, failed = f"failed | | {row['error'] if row else ''}", True
        print(f"| {name} | {cells} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
