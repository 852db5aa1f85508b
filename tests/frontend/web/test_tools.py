"""An export among a web developer's tools: Vite, TypeScript, Git, and a plain file server."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from stepwell import web
from stepwell.frontend.web.browser import ISOLATION, new_page, serving

pytestmark = pytest.mark.slow

PAGE = '<!doctype html><link rel="icon" href="data:,"><script type="module" src="main.js"></script>'
MAIN = """
import { load } from "./model/index.js";
async function main() {
  const model = await load({ device: location.hash.slice(1), threads: 2 });
  const { y } = await model.scale(new Float32Array(2 ** 19).fill(3));
  return `${model.device}, ${model.features.threads} threads: ${y.at(-1)}`;
}
main().then(String, (error) => error.message).then((text) => (document.body.textContent = text));
"""


def export(site, factor=2):
    def scale(state, x):
        return {"y": x * state["factor"]}

    functions = {"scale": web.Function(scale, np.ones(2**19, "f4"))}
    web.export(site / "model", state={"factor": float(factor)}, functions=functions, record=False)
    (site / "index.html").write_text(PAGE)
    (site / "main.js").write_text(MAIN)
    return site


def shown(page, address, device):
    page.goto("about:blank")
    page.goto(f"{address}#{device}")
    return page.wait_for_function("document.body.textContent").json_value()


@pytest.fixture
def page(browsers):
    with new_page(browsers()) as page:
        yield page


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("cannot find npm; it comes with Node.js")
    folder = export(tmp_path_factory.mktemp("project"))
    (folder / "package.json").write_text('{ "type": "module" }')
    # A watching Vite reloads the page, some time after a test has moved a file.
    server = json.dumps({"headers": ISOLATION, "watch": None})
    (folder / "vite.config.js").write_text(f"export default {{ server: {server} }}")
    packages = ["vite@8", "typescript@7"]
    subprocess.run(["npm", "install", "--ignore-scripts", *packages], cwd=folder, check=True)
    return folder


def tool(project, *command):
    return subprocess.Popen(
        [project / "node_modules/.bin" / command[0], *command[1:]],
        cwd=project,
        env={**os.environ, "NO_COLOR": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_vite_builds_it(project, page):
    with tool(project, "vite", "build", "--base=./") as vite:
        output = vite.stdout.read()
    assert vite.returncode == 0 and "warn" not in output.lower(), output
    with serving(project) as address:
        assert shown(page, f"{address}dist/", "wasm") == "wasm, 2 threads: 6"
        assert shown(page, f"{address}dist/", "webgpu") == "webgpu, 1 threads: 6"


def test_vite_serves_it(project, page):
    weights = project / "model/weights.safetensors"
    with tool(project, "vite", "--host=127.0.0.1") as vite:
        try:
            # It finds a free port itself, and names it once it listens there.
            address = next(x[1] for line in vite.stdout if (x := re.search(r"Local: +(\S+)", line)))
            assert shown(page, address, "wasm") == "wasm, 2 threads: 6"
            assert shown(page, address, "webgpu") == "webgpu, 1 threads: 6"
            weights.rename(project / "moved")  # For a missing file, Vite sends index.html.
            message = shown(page, address, "wasm")
            (project / "moved").rename(weights)
        finally:
            vite.terminate()
    assert "weights.safetensors: the server sent a page of HTML" in message


def test_typescript_knows_the_model(project):
    (project / "use.ts").write_text("""
      import { load } from "./model/index.js";
      const model = await load({ device: "wasm", onProgress: (p) => p.loaded / p.total });
      const kept = await model.scale.onDevice(await model.upload(new Float32Array(1)));
      const y: Float32Array = (await model.scale(kept.y)).y;
      await model.setState({ factor: (await model.getState()).factor[0] + y[0] });
      await model.loadState(await model.saveState());
      await crypto.subtle.digest("SHA-256", (await model.scale(y)).y);
      // @ts-expect-error
      await model.scale(new Int32Array(1));
      // @ts-expect-error
      await model.setState({ factr: 1 });
    """)
    with tool(project, "tsc", "--strict", "--noEmit", "--module", "nodenext", "use.ts") as tsc:
        assert tsc.stdout.read() == ""
    assert tsc.returncode == 0


@contextmanager
def plain_server(directory):
    """`python -m http.server`, which leaves it to the browser how long a file stays fresh."""
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_returning_visitor_gets_new_weights(page, tmp_path):
    for path in export(tmp_path).rglob("*"):
        os.utime(path, (1e9, 1e9))
    with plain_server(tmp_path) as address:
        assert shown(page, address, "webgpu") == "webgpu, 1 threads: 6"
        export(tmp_path, factor=5)
        assert shown(page, address, "wasm") == "wasm, 1 threads: 15"


def test_git_may_change_its_line_ends(page, tmp_path):
    for path in export(tmp_path).glob("model/*"):
        if path.suffix not in (".wasm", ".safetensors"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with serving(tmp_path) as address:
        assert shown(page, address, "webgpu") == "webgpu, 1 threads: 6"
