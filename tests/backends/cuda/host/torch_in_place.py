"""Trains through the GPU's launcher with CPU tensors, which the stand-in driver can address."""

import functools

import plugin  # noqa: F401
import torch

from stepwell.frontend.importers.pytorch import backend, launch

backend.launcher = functools.partial(launch.in_place, gpu=torch.device("cpu"))
torch._C._cuda_getCurrentRawStream = lambda index: 0

layers = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 3))
compiled = torch.compile(layers, backend="stepwell", options={"device": "cuda"}, dynamic=False)
for x in [*torch.randn(4, 3, 5), torch.randn(3, 99)[:, :5]]:  # Some misaligned, and one sparse.
    outputs = compiled(x), layers(x)
    results = [(y, torch.autograd.grad(y.sin().sum(), layers.parameters())) for y in outputs]
    torch.testing.assert_close(*results)
