"""`torch.compile(backend="stepwell")` against eager PyTorch."""

import pytest

import stepwell as sw

pytestmark = pytest.mark.slow


def functions(torch):
    F, inf = torch.nn.functional, float("inf")
    rows = torch.tensor([3, 0, 3, -1])

    def attention(x):
        mask = torch.zeros(5, 5).index_fill(0, rows[:1], -inf)
        return [
            F.scaled_dot_product_attention(x, x * 2, x + 1, is_causal=True),
            F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], mask, enable_gqa=True),
        ]

    def assignments(x):
        y = x.clone()
        y[:, 1::2] += 1
        y[..., 0] = x[..., 1]
        y[y > 1] = 0
        return y, x.index_add(2, rows.abs(), x[:, :, :4])

    return {
        "arithmetic": lambda x: (x.add(x[0], alpha=2), 1 - x, x**3, x.abs() ** 0.5, x % 0.7, 2**x),
        "integers": lambda x: (rows // 2, rows.div(2, rounding_mode="trunc"), rows / 2, rows < 0.5),
        "activations": lambda x: (F.gelu(x), F.silu(x), F.relu6(x), F.elu(x), F.leaky_relu(x)),
        "types": lambda x: (x.bfloat16() * 3, x.long(), x.double().sum(), x.half() + x.sum()),
        "views": lambda x: (x.mT, x[1, ::2], (x + 1).unbind(1), x[..., :1].expand(x.shape)),
        "assignments": assignments,
        "picks": lambda x: (x[:, rows], x.gather(3, x.argsort()[..., :2]), x.topk(2, 1), x.max(2)),
        "reductions": lambda x: (x.var(1), x.mean((0, 2)), x.logsumexp(1), x.cumsum(2), x.norm()),
        "norms": lambda x: (
            F.layer_norm(x, [6], x[0, 0, 0]),
            F.group_norm(x, 2),
            F.rms_norm(x, [6]),
        ),
        "losses": lambda x: F.cross_entropy(x[0, :, 0], rows, ignore_index=-1),
        "convolution": lambda x: F.conv2d(x, x[:, :2, :3, :2], x[:, 0, 0, 0], 2, 1, (1, 2), 2),
        "transposed": lambda x: F.conv_transpose2d(x, x.transpose(0, 1), None, 2, 1, 1, 2),
        "max pool": lambda x: F.max_pool2d(x.round(), 3, 2, 1, ceil_mode=True, return_indices=True),
        "mean pools": lambda x: (F.avg_pool2d(x, 3, 2, 1, True), F.adaptive_avg_pool2d(x, (3, 2))),
        "resizing": lambda x: (
            F.interpolate(x, (7, 9), mode="bilinear"),
            F.pad(x, [1] * 4, "reflect"),
        ),
        "attention": attention,
        "poles": lambda x: torch.digamma(rows),
        "windows": lambda x: (x.unfold(2, 3, 2), F.pad(x, [2, 1, 0, 1], "replicate")),
        "searches": lambda x: (torch.searchsorted(x.sort()[0], x / 2), x.masked_scatter(x > 0, -x)),
    }


@pytest.mark.parametrize("name", [
    "arithmetic", "integers", "activations", "types", "views", "assignments", "picks", "reductions",
    "norms", "losses", "convolution", "transposed", "max pool", "mean pools", "resizing",
    "attention", "windows", "searches", "poles",
])  # fmt: skip
def test_outputs_and_gradients_are_those_of_eager_code(name, torch, like_eager, reference):
    error = 2**-7 if name == "types" else 1e-5  # A unit in bfloat16's last place.
    like_eager(functions(torch)[name], torch.randn(2, 4, 5, 6), error=error)


def test_a_network_trains_on_every_device(torch, like_eager, device):
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    like_eager(nn.Sequential(*layers, nn.Linear(36, 5)), torch.randn(2, 3, 8, 8))


def test_inputs_may_lie_anyhow_and_outputs_lie_as_eager_ones_do(torch, reference):
    def function(x):
        return x * 2, (x + 1).transpose(0, 1)[1:]

    grid = torch.randn(6, 40)
    for x in grid.T, grid[1:, 3::2], grid[:, :2], grid[0].expand(3, 40), grid[0].unfold(0, 3, 2):
        compiled = torch.compile(function, backend="stepwell", dynamic=False)
        torch.testing.assert_close(compiled(x), function(x), check_stride=True)


def test_views_alias_and_inputs_change_as_in_eager_code(torch, reference):
    @torch.compile(backend="stepwell")
    def function(x, count):
        count += 1
        y = x + 1
        return x[1], y, y[:, 1]

    x, count = torch.zeros(3, 2)[1:], torch.zeros(())
    row, y, column = function(x, count)
    row += 5
    column += 1
    assert (x.tolist(), y.tolist(), count.item()) == ([[0, 0], [5, 5]], [[1, 2], [1, 2]], 1)


def test_sizes_and_numbers_may_change_between_calls(torch, reference):
    def function(x, factor):
        return (x.reshape(2, -1) * factor).sin().mean(1) * len(x) + torch.arange(len(x)).sum()

    compiled = torch.compile(function, backend="stepwell", dynamic=True)
    for size, factor in (4, 1.5), (6, 2.5), (10, 0.5):
        x = torch.randn(size, 3, requires_grad=True)
        ours, theirs = compiled(x, factor), function(x, factor)
        gradients = [torch.autograd.grad(y.sum(), x) for y in (ours, theirs)]
        torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]))


def test_dropout_is_fresh_on_each_call_and_follows_the_seed(torch, reference):
    dropout = torch.compile(
        lambda x: [torch.dropout(x, 0.25, True) for _ in "ab"], backend="stepwell"
    )
    x = torch.ones(4000, requires_grad=True)
    dropout(x)
    torch.manual_seed(1)
    (first, second), (later, _) = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert [first.equal(y) for y in (dropout(x)[0], second, later)] == [True, False, False]
    assert abs((first == 0).float().mean() - 0.25) < 0.03
    assert torch.autograd.grad(first.sum(), x)[0].equal(first)


@pytest.mark.parametrize("kernel", ["flash", "efficient", "cudnn"])
def test_the_attention_kernels_of_a_gpu_drop_the_same_weights_both_ways(kernel, torch, reference):
    op = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention")
    leading = () if kernel == "flash" else (None, True)
    attend = torch.compile(lambda q, v: op(q, q, v, *leading, 0.5, True)[0], backend="stepwell")
    identity = torch.eye(8)[None, None].requires_grad_()
    weights, cotangent = attend(torch.zeros(1, 1, 8, 8), identity), torch.randn(1, 1, 8, 8)
    kept = (2 / torch.arange(1, 9))[:, None].expand(8, 8).tril()
    assert 5 < weights.count_nonzero() < 31
    torch.testing.assert_close(weights, kept * (weights != 0))
    torch.testing.assert_close(
        torch.autograd.grad(weights, identity, cotangent)[0], weights.mT @ cotangent
    )


def test_all_unsupported_ops_are_listed_at_once(torch, reference):
    compiled = torch.compile(lambda x: (torch.linalg.eig(x), x.cummax(0)), backend="stepwell")
    with pytest.raises(Exception, match=r"not supported:\s+aten.cummax.default\s+aten.linalg_eig"):
        compiled(torch.eye(3))


def test_an_option_names_the_device(torch, monkeypatch):
    [device], modules = sw.devices("reference"), []
    compile = device.compile
    monkeypatch.setattr(device, "compile", lambda module: modules.append(module) or compile(module))
    torch.compile(torch.cosh, backend="stepwell", options={"device": "reference"})(torch.ones(17))
    assert len(modules) == 1
    with pytest.raises(Exception, match=r"has the option 'device', but not \['devise'\]"):
        torch.compile(torch.sinh, backend="stepwell", options={"devise": "wasm"})(torch.ones(1))
