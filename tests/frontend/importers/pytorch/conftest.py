"""PyTorch is in the `hosts` extra, which only `make test-slow` installs."""

import copy

import pytest


@pytest.fixture
def torch():
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    return torch


@pytest.fixture
def like_eager(torch):
    """`like_eager(function, *args)` compares compiled and eager outputs, gradients and buffers."""
    from torch.utils._pytree import tree_leaves

    def run(function, call, args):
        args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        outputs = tree_leaves(call(*args))
        is_module = isinstance(function, torch.nn.Module)
        inputs = [
            x for x in [*args, *(function.parameters() if is_module else ())] if x.requires_grad
        ]
        losses = [(y * _pattern(y)).sum() for y in outputs if y.requires_grad]
        gradients = torch.autograd.grad(sum(losses), inputs, allow_unused=True) if losses else ()
        return [*outputs, *gradients, *(function.buffers() if is_module else ())]

    def _pattern(y):
        return torch.arange(y.numel(), device=y.device).reshape(y.shape).cos().to(y.dtype)

    def check(function, *args, error=1e-4, dynamic=False):
        """Each float is right to within `error` times the largest in its tensor, or times one."""
        twin = copy.deepcopy(function)
        compiled = torch.compile(twin, backend="stepwell", fullgraph=True, dynamic=dynamic)
        for ours, theirs in zip(
            run(twin, compiled, args), run(function, function, args), strict=True
        ):
            is_float = theirs is not None and theirs.is_floating_point() and theirs.numel()
            atol = error * max(1, theirs.nan_to_num(0, 0, 0).abs().max().item()) if is_float else 0
            torch.testing.assert_close(ours, theirs, rtol=0, atol=atol, equal_nan=True)

    return check
