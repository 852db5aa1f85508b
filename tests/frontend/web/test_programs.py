"""Whole programs in JavaScript, against Python."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import stepwell as sw
import stepwell.numpy as jnp
from stepwell import web
from stepwell.frontend.web.verify import verify

from ...small_products import PRODUCTS, arguments

rng = np.random.default_rng(0)
IMAGES, TARGETS = rng.normal(size=(32, 24)).astype("f4"), rng.normal(size=(32, 5)).astype("f4")
WEIGHTS = [(rng.normal(size=shape) / 5).astype("f4") for shape in [(24, 100), (100, 5)]]
FIELD = rng.random((96, 96), "f4")


def predict(weights, x):
    return jnp.tanh(x @ weights[0]) @ weights[1]


def train(weights, x, y):
    loss, gradients = sw.value_and_grad(lambda w: jnp.mean((predict(w, x) - y) ** 2))(weights)
    return [w - 0.2 * g for w, g in zip(weights, gradients, strict=True)], loss


def diffuse(u, pad=lambda u, n: sw.lax.pad(u, 0.0, [(n, n, 0)] * 2)):
    p = pad(u, 1)
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


def export_stencil(directory, steps):
    def advance(u):
        return sw.lax.fori_loop(0, steps, lambda _, u: diffuse(u), u), None

    functions = {"advance": web.Function(advance, updates_state=True)}
    return web.export(directory, state=FIELD, functions=functions, record=False)


def literal(array):
    return f"Float32Array.from({array.ravel().tolist()})"


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    functions = {
        "predict": web.Function(predict, IMAGES),
        "train": web.Function(train, IMAGES, TARGETS, updates_state=True),
    }
    return web.export(tmp_path_factory.mktemp("network"), state=WEIGHTS, functions=functions)


@pytest.fixture(scope="session")
def stencil(tmp_path_factory):
    return export_stencil(tmp_path_factory.mktemp("stencil"), 100)


@pytest.fixture(scope="session")
def training():
    """The first prediction and the losses, from the NumPy interpreter."""
    weights, losses, step = WEIGHTS, [], sw.jit(train)
    with sw.default_device("reference"):
        for _ in range(30):
            weights, loss = step(weights, IMAGES, TARGETS)
            losses.append(float(loss))
    return np.tanh(IMAGES @ WEIGHTS[0]) @ WEIGHTS[1], losses


@pytest.mark.parametrize("is_old", [False, True], ids=["new engine", "old engine"])
def test_inference_and_training_follow_python(host, network, training, is_old):
    body = f"""
      if ({json.dumps(is_old)}) {{
        WebAssembly.validate = () => false;
        if (globalThis.GPUSupportedFeatures) GPUSupportedFeatures.prototype.has = () => false;
      }}
      const model = await load(), x = {literal(IMAGES)}, y = {literal(TARGETS)}, losses = [];
      const first = await model.predict(x);
      for (let i = 0; i < 30; i++) losses.push(...(await model.train(x, y)));
      return [first, losses, model.features];
    """
    first, losses, features = host(network, body)
    np.testing.assert_allclose(first, training[0].ravel(), atol=1e-5)
    np.testing.assert_allclose(losses, training[1], rtol=1e-4)
    assert losses[-1] < losses[0] / 2
    assert features["software"] is (host.name == "software")
    assert features["subgroups"] is (host.name == "webgpu" and not is_old)
    assert features["relaxedSimd"] is (host.device == "wasm" and not is_old)


@pytest.fixture(scope="session")
def small_products(tmp_path_factory):
    def run():
        return [f(*map(jnp.asarray, arguments(name))) for name, (f, *_) in PRODUCTS.items()]

    folder, functions = tmp_path_factory.mktemp("products"), {"run": web.Function(run)}
    return web.export(folder, functions=functions, devices=["wasm"], record=False)


@pytest.mark.parametrize("flag", ["--enable-avx-vnni", "--no-enable-avx-vnni"])
def test_products_of_bytes_are_exact_whatever_the_relaxed_dot_means(node, small_products, flag):
    """Without VNNI, V8 saturates the first sum of each product."""
    body = """
      const model = await load();
      return [await model.run(), model.features.vnni];
    """
    results, is_used = node(small_products, body, flag)
    for actual, (name, (function, *_)) in zip(results, PRODUCTS.items(), strict=True):
        assert actual == function(*arguments(name)).ravel().tolist(), name
    if (cpu := Path("/proc/cpuinfo")).exists():
        assert is_used is (flag == "--enable-avx-vnni" and "avx_vnni" in cpu.read_text().split())


def test_constants_that_are_arranged_give_the_same_products(host, tmp_path):
    """Whole numbers make the sums exact. Only the first two matrices have no other use."""
    x, plain, transposed, tied, square = (
        rng.integers(-4, 5, shape).astype("f4")
        for shape in [(41, 131), (131, 77), (90, 131), (131, 80), (131, 131)]
    )

    def products(x, array=jnp.asarray):
        both = x @ array(square) + x @ array(square).T
        return [x @ array(plain), x @ array(transposed).T, x @ array(tied), array(tied)[3], both]

    functions = {"run": [web.Function(products, x), web.Function(products, x[:35])]}
    web.export(tmp_path, functions=functions, record=False)
    assert len(json.loads((tmp_path / "wasm.json").read_text())["arrangements"]) == 2
    body = f"""
      const model = await load(), x = {literal(x)};
      return [await model.run(x), await model.run(x.subarray(0, {x[:35].size}))];
    """
    for actual, rows in zip(host(tmp_path, body), (x, x[:35]), strict=True):
        assert actual == [y.ravel().tolist() for y in products(rows, np.asarray)]


def test_a_stencil_takes_one_dispatch_a_step_and_no_readback(host, stencil):
    body = """
      const model = await load(), counts = {};
      const watched = !model.gpu ? [] : [[GPUComputePassEncoder, "dispatchWorkgroups"],
        [GPUQueue, "submit"], [GPUBuffer, "mapAsync"], [GPUCommandEncoder, "copyBufferToBuffer"]];
      for (const [{ prototype }, name] of watched) {
        const method = prototype[name];
        prototype[name] = function (...args) {
          counts[name] = (counts[name] ?? 0) + 1;
          return method.apply(this, args);
        };
      }
      return [await model.advance(), { ...counts }, await model.getState()];
    """
    result, counts, field = host(stencil, body)
    expected = FIELD.astype("f8")
    for _ in range(100):
        expected = diffuse(expected, np.pad)
    np.testing.assert_allclose(field, expected.ravel(), atol=1e-5)
    assert result is None
    assert counts == ({"dispatchWorkgroups": 100, "submit": 1} if host.device == "webgpu" else {})


def test_the_size_of_a_loop_does_not_depend_on_its_steps(stencil, tmp_path):
    longer = export_stencil(tmp_path, 100_000)
    for path in stencil.iterdir():
        assert (longer / path.name).stat().st_size - path.stat().st_size <= 8  # A longer number.


@pytest.mark.slow
def test_every_type_and_kind_of_step(browsers, tmp_path):
    types = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "c8"]
    arrays = [np.array([-3, 0, 1, 100, -128]).astype(dtype) for dtype in types]

    def update(state, xs):
        new = [s + x * x[3] + np.arange(5).astype(x.dtype) for s, x in zip(state, xs, strict=True)]
        return new, (xs, state)

    def scan(state, rows):
        """Its launches take the counter, and are more than one submission holds."""
        return sw.lax.scan(lambda c, row: (0.5 * jnp.roll(c, 1) + row, c.sum()), rows[0], rows)

    with sw.enable_x64():
        functions = {
            "update": web.Function(update, arrays, updates_state=True),
            "scan": web.Function(scan, rng.random((1101, 3000), "f4")),
            "special": web.Function(lambda _, x: 1 / x, np.array([0, -0.0, np.nan, 2], "f4")),
        }
        web.export(tmp_path, state=arrays, functions=functions)
    verdicts = list(verify(browsers(), tmp_path))
    assert [message for passed, message in verdicts if not passed] == []
    assert len(verdicts) == 12


@pytest.mark.slow
def test_weights_larger_than_a_binding(gpu_page, tmp_path):
    table = np.arange(35_000_000, dtype="i4").reshape(-1, 1000)
    rows = np.array([0, 33_554, 34_999], "i4")
    functions = {"look": web.Function(lambda table, rows: table[rows][:, 430:434], rows)}
    web.export(tmp_path, state=table, functions=functions, devices=["webgpu"], record=False)
    body = f"""
      const model = await load(), all = await model.getState();
      const found = await model.look(Int32Array.from({rows.tolist()}));
      return [found, all.every((x, i) => x === i), model.gpu.limits.maxStorageBufferBindingSize];
    """
    found, is_whole, limit = gpu_page(tmp_path, body)
    assert found == table[rows][:, 430:434].ravel().tolist()
    assert is_whole and limit < table.nbytes


@pytest.mark.slow
def test_the_verify_command(browsers, network, tmp_path):
    def run(directory):
        command = [sys.executable, "-m", "stepwell.cli", "verify", directory]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    browsers()  # Skips the test where there is no Chromium.
    status, output = run(network)
    assert status == 0
    assert len(re.findall(r"^ok +(webgpu|wasm).*(predict|train)\(F32\[32, 24\]", output, re.M)) == 8
    assert "webgpu, software: train" in output and "webgpu, subgroups: train" in output

    copy = shutil.copytree(network, tmp_path / "copy")
    save_file({"0": WEIGHTS[0], "1": WEIGHTS[1] * 1.001}, copy / "weights.safetensors")
    (copy / "webgpu.js").unlink()
    status, output = run(copy)
    assert status == 1
    assert re.search(r"FAILED +webgpu: .*webgpu.js", output)
    assert re.search(r"FAILED +wasm.*predict.*element \d+ of result is .* in Python", output)


def test_verify_needs_recorded_results(stencil):
    with pytest.raises(ValueError, match="has no recorded results"):
        next(verify(None, stencil))
