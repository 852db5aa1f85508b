"""Computes in float64, with PyTorch, the results that all others are checked against.

The arguments are pairs of paths: a pickled workload, and where its samples go.
"""

from __future__ import annotations

import json
import pickle
import sys
from pathlib import Path

import torch

from benchmarks.workers import torch_programs
from benchmarks.workers.on_torch import sample, uncompiled, upload


def main(paths: list[Path]) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for source, destination in zip(paths[::2], paths[1::2], strict=True):
        workload = pickle.loads(source.read_bytes())
        inputs = upload(workload.arrays(), device, torch.float64)
        call = getattr(torch_programs, workload.program)(uncompiled, *inputs, **workload.options)
        destination.write_text(json.dumps(sample(call())))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
