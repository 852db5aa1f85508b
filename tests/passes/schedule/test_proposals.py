"""Every schedule that a chooser proposes, and not only its first, gives the reference's result."""

import dataclasses
import itertools

import ml_dtypes
import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell.backends.cuda.capabilities import for_arch
from stepwell.backends.cuda.compiler import compile_program
from stepwell.backends.cuda.printer import print_module
from stepwell.backends.reference.interpreted import InterpretedDevice
from stepwell.backends.webgpu.capabilities import WEB_LIMITS, in_software
from stepwell.backends.webgpu.runtime import WebGpuDevice
from stepwell.dialects.context import parse
from stepwell.passes.pipelines import lower

BF16, F16 = ml_dtypes.bfloat16, np.float16
RANDOM = np.random.default_rng(0)


def normal(*shapes, dtype=np.float32):
    return [RANDOM.standard_normal(shape).astype(dtype) for shape in shapes]


def causal(q, k, v):
    return sw.nn.dot_product_attention(q, k, v, is_causal=True)


def cached(q, k, v, lengths):
    return sw.nn.dot_product_attention(q, k, v, key_value_seq_lengths=lengths)


def written_out(q, k, v):
    scores = q @ k.mT / 8
    return sw.nn.softmax(jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)) @ v


def gradient(f):
    return sw.grad(lambda *xs: (f(*xs).astype(np.float32) ** 2).sum(), (0, 1, 2))


def conv(x, filters):
    return sw.lax.conv_general_dilated(x, filters, (1, 1), "SAME")


LENGTHS = np.array([0, 5, 300], np.int32)
CASES = {
    "dense": (lambda a, b, c: sw.nn.relu(a @ b + c), normal((70, 300), (300, 52), 52), "highest"),
    "odd": (lambda a, b: a.T @ b.T, normal((131, 37), (45, 131)), "highest"),
    "no-loads": (lambda c: jnp.tri(40, 300) @ jnp.tri(300, 52) + c, normal(52), "highest"),
    "few-rows": (jnp.matmul, normal((3, 700), (700, 200)), "highest"),
    "few-rows-bf16": (jnp.matmul, normal((5, 300), (300, 72), dtype=BF16), "highest"),
    "tf32": (jnp.matmul, normal((136, 200), (200, 72)), "tf32"),
    "tf32-odd": (lambda a, b: a.T @ b, normal((99, 70), (99, 33)), "tf32"),
    "bf16": (jnp.matmul, normal((136, 328), (328, 136), dtype=BF16), "highest"),
    "bf16-odd": (jnp.matmul, normal((2, 37, 75), (2, 75, 21), dtype=BF16), "highest"),
    "f16": (lambda a, b: a.T @ b.T, normal((200, 72), (40, 200), dtype=F16), "highest"),
    "as-bf16": (lambda a, b: a @ b + a @ (2 * b)[::-1], normal((40, 130), (130, 48)), "bfloat16"),
    "conv": (conv, normal((2, 8, 9, 9), (24, 8, 3, 3)), "tf32"),
    "attention": (written_out, normal((2, 50, 24), (2, 50, 24), (2, 50, 40)), "highest"),
    "attention-bf16": (causal, normal(*[(1, 150, 2, 64)] * 3, dtype=BF16), "highest"),
    "attention-tf32": (causal, normal(*[(1, 100, 2, 32)] * 3), "tf32"),
    "attention-gradient": (gradient(causal), normal(*[(1, 70, 1, 16)] * 3), "tf32"),
    "attention-gradient-bf16": (
        gradient(causal),
        normal(*[(1, 70, 1, 16)] * 3, dtype=BF16),
        "highest",
    ),
    "decoding": (cached, [*normal((3, 1, 2, 64), *[(3, 400, 2, 64)] * 2), LENGTHS], "highest"),
    "layer-norm": (sw.nn.standardize, normal((37, 300)), "highest"),
}


@pytest.fixture
def software_adapter():
    class Software(WebGpuDevice):
        def load_kernels(self, kernels):
            self.sources += [shader["source"] for shader in kernels]
            return super().load_kernels(kernels)

    device = Software(WEB_LIMITS)
    device.target, device.sources = in_software(device.target), []
    return device


def check(case, device):
    f, arguments, precision = CASES[case]
    results = []
    for each in (device, "reference"):
        with sw.default_device(each), sw.default_matmul_precision(precision):
            results.append(sw.tree.leaves(sw.jit(lambda *xs: f(*xs))(*arguments)))
    is_narrow = arguments[0].dtype == BF16 or precision == "bfloat16"
    tolerance = 2e-2 if is_narrow else 5e-3 if precision == "tf32" or case == "f16" else 1e-5
    for actual, expected in zip(*results, strict=True):
        actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
        np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("case", CASES)
def test_the_first_choice(case, device):
    check(case, device)


@pytest.mark.parametrize("case", CASES)
def test_threads_work_alone_on_a_software_adapter(case, software_adapter):
    check(case, software_adapter)
    assert not any("Barrier" in source for source in software_adapter.sources)


def test_a_software_adapter_shares_a_loop_that_is_too_long_for_one_thread(software_adapter):
    with sw.default_device(software_adapter):
        totals = sw.jit(lambda x: x.sum(1))(np.ones((9, 70_001), np.int32))
    assert totals.tolist() == [70_001] * 9


def test_reductions_along_two_axes_keep_within_a_block_s_threads():
    a, b = normal((300, 17), (4, 300))
    with sw.default_device(WebGpuDevice(WEB_LIMITS)):
        result = sw.jit(lambda a, b: a.max(1) + b.max(0))(a, b)
    np.testing.assert_array_equal(result, a.max(1) + b.max(0))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_other_proposal_in_the_interpreter(case):
    target, counts = for_arch("sm_90a"), []
    for rank in itertools.count(1):

        def propose(domain, _, rank=rank):
            schedules = list(target.propose_schedules(domain, target))
            counts.append(len(schedules))
            yield schedules[rank % len(schedules)]

        check(case, InterpretedDevice(dataclasses.replace(target, propose_schedules=propose)))
        if rank + 1 >= max(counts):
            break


@pytest.mark.parametrize(("arch", "instruction"), [("sm_80", "mma.sync"), ("sm_90a", "wgmma")])
@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_tensor_cores_compile(arch, instruction, precision):
    a, q = sw.ShapeDtypeStruct((2048, 2048), "f4"), sw.ShapeDtypeStruct((1, 256, 2, 64), "f4")
    with sw.default_matmul_precision(precision):
        module = parse(sw.jit(lambda a, q: (a @ a, causal(q, q, q))).lower(a, q).as_text())
    lower(module, for_arch(arch))
    source = print_module(module)
    assert instruction in source and "cp.async" in source
    assert compile_program(source, arch)
