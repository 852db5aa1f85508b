"""Running JavaScript beside an export: in Node, and in each kind of page in Chromium."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import playwright
import pytest

from stepwell.backends.device import DeviceUnavailableError
from stepwell.frontend.web.browser import blank_page, chromium
from stepwell.frontend.web.verify import AS_HARDWARE

NODE = Path(playwright.__file__).parent / "driver" / "node"

SCRIPT = """async () => {
  const index = await import("./index.js");
  const load = (options) => index.load({ threads: 2, ...options });
  const failure = (promise) => promise.then(() => "no error", (error) => error.message);
  const answer = await (async () => { %s })();
  const plain = (_, x) => (ArrayBuffer.isView(x) ? [...x] : typeof x === "bigint" ? `${x}` : x);
  return JSON.stringify(answer ?? null, plain);
}"""


class Host:
    """`host(directory, body)` runs the body of an async function, and returns its result as JSON.

    The body has `load`, and `failure(promise)`, which resolves to the message of a rejection.
    """

    def __init__(self, name, browser=None):
        self.name, self.browser = name, browser
        self.device = "webgpu" if name in ("webgpu", "software") else "wasm"
        self.has_threads = name in ("node", "isolated")

    def __call__(self, directory, body, *node_flags):
        script = SCRIPT % body
        if self.browser:
            isolated = self.name in ("isolated", "software")
            with blank_page(self.browser, directory, isolated=isolated) as page:
                if self.name == "webgpu":
                    page.evaluate(AS_HARDWARE)
                return json.loads(page.evaluate(script))
        done = subprocess.run(
            [NODE, "--expose-gc", "--input-type=module", *node_flags],
            input=f"console.log(await ({script})())",
            cwd=directory,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="module")
def browsers():
    """`browsers(webgpu)` is a Chromium with or without an adapter. One is open at a time."""
    with ExitStack() as stack:
        opened = {}

        def get(webgpu=True):
            if webgpu not in opened:
                stack.close()
                opened.clear()
                try:
                    opened[webgpu] = stack.enter_context(chromium(webgpu=webgpu))
                except DeviceUnavailableError as error:
                    pytest.skip(str(error))
            return opened[webgpu]

        yield get


ADAPTERS = {"webgpu": True, "software": True, "isolated": False, "plain": False}
PAGES = [pytest.param(name, marks=pytest.mark.slow) for name in ADAPTERS]


@pytest.fixture(scope="module", params=["node", *PAGES])
def host_name(request):
    return request.param


@pytest.fixture
def host(host_name, browsers):
    """Node; a page that takes its adapter for a GPU, and an isolated one that knows better; and
    pages without an adapter, with and without isolation."""
    return Host(host_name, None if host_name == "node" else browsers(ADAPTERS[host_name]))


@pytest.fixture
def node():
    return Host("node")


@pytest.fixture
def gpu_page(browsers):
    return Host("webgpu", browsers())
