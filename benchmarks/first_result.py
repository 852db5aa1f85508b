"""How soon a new visitor's page classifies digits, and how much code it downloads to do so.

    npm install --prefix benchmarks/js
    python -m benchmarks.first_result [--trials 7]

Stepwell loads the export of `make demo`, training step included. Its peers load inference alone.
Each trial has a new Chromium, and is timed from before the first import until the result is read.
"""

from __future__ import annotations

import argparse
import gzip
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from benchmarks.workers.on_javascript import SCRIPTS
from benchmarks.workers.onnx_programs import Graph, dense, softmax
from stepwell.frontend.web.browser import blank_page, chromium

IMAGES = np.random.default_rng(0).random((64, 64), "f4")
DATA_SUFFIXES = (".safetensors", ".onnx", ".bin")

CONTENDERS = {
    "Stepwell": """
      const { load } = await import("./model/index.js");
      return (await load({ device })).predict(x);
    """,
    "jax-js": """
      const download = fetch("weights.bin").then((response) => response.arrayBuffer());
      const { init, defaultDevice, jit, nn, numpy: np } = await import("./jax-js/index.js");
      await init(device);
      defaultDevice(device);
      let [all, end] = [new Float32Array(await download), 0];
      const next = (shape) => all.subarray(end, (end += shape.reduce((m, n) => m * n)));
      const weights = shapes.map((shape) => np.array(next(shape), { shape }));
      const predict = jit((x, w, b, v, c) =>
        nn.softmax(np.matmul(nn.relu(np.matmul(x, w).add(b)), v).add(c)));
      return predict(np.array(x, { shape }), ...weights).data();
    """,
    "onnxruntime-web": """
      const ort = await import(`./onnxruntime/ort.${device}.bundle.min.mjs`);
      const options = { executionProviders: [device] };
      const session = await ort.InferenceSession.create("digits.onnx", options);
      return Object.values(await session.run({ input0: new ort.Tensor(x, shape) }))[0].data;
    """,
}

TIMED = """async ({ device, images, shape, shapes }) => {
  const x = Float32Array.from(images), start = performance.now();
  const result = await (async () => { %s })();
  return [performance.now() - start, [...result]];
}"""


def write_site(out: Path) -> tuple[Path, list[NDArray[Any]]]:
    """A folder with every contender's files, and the weights."""
    demo = [sys.executable, SCRIPTS.parents[1] / "examples/digits.py", "--out", out]
    subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
    site, modules = out / "digits", SCRIPTS / "node_modules"
    saved = load_file(site / "model/weights.safetensors")
    weights = [saved[f"layers.{layer}.{name}"] for layer in (0, 1) for name in "wb"]

    np.concatenate(weights, axis=None).tofile(site / "weights.bin")
    bundle = [modules / ".bin/esbuild", modules / "@jax-js/jax/dist/index.js", "--bundle"]
    options = ["--minify", "--splitting", "--format=esm", "--log-level=error"]
    subprocess.run([*bundle, *options, f"--outdir={site / 'jax-js'}"], check=True)

    g = Graph()
    w, b, v, c = map(g.constant, weights)
    logits = g("Gemm", dense(g, g.input(IMAGES), w, b), v, c)
    (site / "digits.onnx").write_bytes(g.finish(softmax(g, logits)))
    (site / "onnxruntime").symlink_to(modules / "onnxruntime-web/dist")
    return site, weights


def visit(
    site: Path, name: str, device: str, weights: list[NDArray[Any]]
) -> tuple[float, set[Path]]:
    """The milliseconds until a right result, and the files that were fetched."""
    task = {
        "device": device,
        "images": IMAGES.ravel().tolist(),
        "shape": IMAGES.shape,
        "shapes": [array.shape for array in weights],
    }
    fetched = set()
    with chromium() as browser, blank_page(browser, site, isolated=False) as page:
        page.on("request", lambda request: fetched.add(site / urlsplit(request.url).path[1:]))
        milliseconds, result = page.evaluate(TIMED % CONTENDERS[name], task)
    w, b, v, c = weights
    odds = np.exp(np.maximum(IMAGES @ w + b, 0) @ v + c)
    np.testing.assert_allclose(result, (odds / odds.sum(-1, keepdims=True)).ravel(), atol=1e-4)
    return milliseconds, fetched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=7)
    trials = parser.parse_args().trials

    print("| device | library | first result, ms | over Stepwell's | code, KB gzipped |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        site, weights = write_site(Path(out))
        for device in ("wasm", "webgpu"):
            times, fetched = defaultdict(list), {}
            for name in [*CONTENDERS] * trials:
                milliseconds, fetched[name] = visit(site, name, device, weights)
                times[name].append(milliseconds)
            medians = {name: statistics.median(times[name]) for name in CONTENDERS}
            for name, median in medians.items():
                code = [x for x in fetched[name] if x.is_file() and x.suffix not in DATA_SUFFIXES]
                size = sum(len(gzip.compress(path.read_bytes())) for path in code) / 1000
                ratio = median / medians["Stepwell"]
                print(
                    f"| {device} | {name} | {median:.0f} | {ratio:.1f} | {size:,.1f} |", flush=True
                )


if __name__ == "__main__":
    main()
