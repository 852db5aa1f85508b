"""Past a limit the refusal is clear, and needs little time and memory. Up to it, all works."""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import opt
from stepwell.dialects import limits
from stepwell.dialects.errors import OpError

T = "tensor<4xf32>"


def function(name, body, type=T):
    return f"func.func @{name}(%x: {type}) -> {type} {{\n{body}\nfunc.return %y : {type}\n}}\n"


def call(result, number, operand):
    return f"{result} = func.call @f{number}({operand}) : ({T}) -> {T}\n"


def calls(depth, twice):
    """Each function calls the one before."""
    text = function("f0", f"%y = alu.sin %x : {T}")
    for n in range(depth):
        body = call("%z", n, "%x") + call("%y", n, "%z") if twice else call("%y", n, "%x")
        text += function(f"f{n + 1}", body)
    return text


def of_rank(rank):
    type = f"tensor<{'1x' * rank}f32>"
    return function("main", f"%y = alu.sin %x : {type}", type)


TEXTS = {
    "at most 500,000 ops": lambda: "%y = alu.neg %x : tensor<f32>\n" * 2_000_000,
    "may have at most 500,000": lambda: calls(60, twice=True),
    "at most 64 deep": lambda: calls(65, twice=False),
    "at most 64 axes": lambda: of_rank(10_000),
    "aliases are not supported": lambda: "#a = [1, 1]\n#b = [#a, #a]\n" + of_rank(1),
    "dense<...>` is not used": lambda: (
        "builtin.module attributes {a = dense<0> : tensor<1000000000000xi32>} {}"
    ),
    "at most 256 MiB": None,
}


@pytest.mark.slow
@pytest.mark.parametrize("message", TEXTS)
def test_text_past_a_limit_is_refused_under_a_cap(message, tmp_path):
    with (path := tmp_path / "f.mlir").open("w") as file:
        file.write(TEXTS[message]()) if TEXTS[message] else file.truncate(2**34)
    script = (
        "import resource, sys; from stepwell import opt\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (20, 20))\n"
        "sys.exit(opt.main())"
    )
    command = [sys.executable, "-c", script, path, "-p", "lower-to-wat"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.fixture
def lower(tmp_path, capsys):
    def run(text, passes="lower-to-wat", *options):
        (path := tmp_path / "f.mlir").write_bytes(text if type(text) is bytes else text.encode())
        return opt.main([str(path), "-p", passes, *options]), *capsys.readouterr()

    return run


def test_text_at_the_limits_is_lowered(lower):
    for text in (of_rank(limits.MAX_RANK), calls(limits.MAX_DEPTH, twice=False)):
        assert lower(text)[0] == 0


def test_lowered_ir_without_its_stamp_is_refused(lower):
    scalars = function("main", "%y = alu.sin %x : f32", "f32")
    for text in (scalars, lower(of_rank(1), "fuse")[1], lower(of_rank(1), "fuse,bufferise")[1]):
        status, _, errors = lower(text)
        assert status == 1
        assert re.search(
            r"f.mlir:\d+:\d+: error: .* a pipeline starts from code on tensors", errors
        )


def test_utf_16_is_named(lower):
    assert "is in UTF-16" in lower(of_rank(1).encode("utf-16"))[2]


def test_the_rank_of_an_array(device):
    x = np.arange(16, dtype=np.float32).reshape((2,) * 4 + (1,) * (limits.MAX_RANK - 4))
    np.testing.assert_array_equal(sw.jit(lambda x: x.T.sum(-1))(x), x.T.sum(-1))
    for rank in (limits.MAX_RANK + 1, 100_000):
        with pytest.raises(ValueError, match=f"at most 64 axes, not {rank}"):
            jnp.ones((1,) * rank)


def test_the_nesting_of_loops():
    def nested(depth):
        inner = nested(depth - 1) if depth > 1 else jnp.sin
        return lambda x: sw.lax.while_loop(lambda y: y > 0.9, inner, x)

    with sw.default_device("wasm"):
        np.testing.assert_allclose(sw.jit(nested(limits.MAX_DEPTH))(1.0), np.sin(1), rtol=1e-6)
        with pytest.raises(OpError, match=r"test_limits.py:\d+.* at most 64 deep"):
            sw.jit(nested(limits.MAX_DEPTH + 1))(1.0)


def test_tracing_a_loop_without_end(monkeypatch):
    def endless(x):
        while True:
            x = jnp.sin(x)

    monkeypatch.setattr(limits, "MAX_OPS", 1000)
    with pytest.raises(ValueError, match="tracing endless: a program may have at most"):
        sw.jit(endless)(1.0)


@pytest.mark.parametrize("rounds", [100, pytest.param(2000, marks=pytest.mark.slow)])
def test_mangled_bytes_and_options_never_bring_a_traceback(lower, rounds):
    """tests/dialects/test_damaged_text.py damages whole tokens, and so reaches the verifiers."""

    def mangle(data):
        for _ in range(rng.randint(0, 2)):
            start, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            piece = rng.choice([b"", rng.randbytes(2), data[source : source + rng.randint(1, 40)]])
            data = data[:start] + piece + data[start + rng.randint(0, 3) :]
        return data

    rng, statuses = random.Random(rounds), set()
    files = sorted(Path(__file__).parent.glob("dialects/**/*.mlir"))
    parts = [part for path in files for part in path.read_bytes().split(b"// -----")]
    parts = [re.sub(rb"//.*", b"", part) for part in parts if len(part) < 3000]
    pipelines = [b"inline,simplify", b"grad{func=main wrt=0}", b"lower-to-cuda{arch=sm_80}"]
    for _ in range(rounds):
        passes = rng.choice(pipelines)
        passes = (mangle(passes) if rng.random() < 0.3 else passes).decode(errors="replace")
        try:
            status, _, errors = lower(mangle(rng.choice(parts)), passes)
        except SystemExit as exit:
            status, errors = exit.code, ""
        assert "internal error" not in errors
        statuses.add(status)
    assert {1, 2} <= statuses <= {0, 1, 2}
