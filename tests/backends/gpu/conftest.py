import json
import shutil
import subprocess
import tempfile
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stepwell.backends.devices import get_device
from stepwell.backends.webgpu.capabilities import WEB_LIMITS

VARIANTS = {"cuda": ["cuda"], "webgpu": ["webgpu", "webgpu-paged"]}


def pytest_generate_tests(metafunc):
    if "gpu" in metafunc.fixturenames:
        devices = metafunc.config.getoption("devices").split(",")
        variants = [variant for device in devices for variant in VARIANTS.get(device, [])]
        metafunc.parametrize("gpu", variants, indirect=True)


@cache
def paged():
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    return WebGpuDevice({**WEB_LIMITS, "max-storage-buffer-binding-size": 1024})


@pytest.fixture
def gpu(request):
    """Each GPU among `--devices`. `webgpu-paged` has the web's limits, but tiny bindings."""
    return paged() if request.param == "webgpu-paged" else get_device(request.param)


PAGE = """<script type="module">
const complaints = [];
try {
  const adapter = await navigator.gpu.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  for (const { source, shuffles } of SHADERS) {
    const code = (shuffles ? "enable subgroups;" : "") + source;
    const module = device.createShaderModule({ code });
    for (const { type, message, lineNum } of (await module.getCompilationInfo()).messages)
      if (type === "error") complaints.push(`${message}: ${source.split("\\n")[lineNum - 1]}`);
  }
} catch (error) {
  complaints.push(String(error));
}
await fetch("/", { method: "POST", body: JSON.stringify(complaints) });
</script>"""


def ask_chromium(shaders, profile):
    """The errors that Chromium's compiler finds in some shaders."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(PAGE.replace("SHADERS", json.dumps(shaders)).encode())

        def do_POST(self):
            answers.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    class Server(HTTPServer):
        timeout = 120

        def handle_timeout(self):
            raise TimeoutError("Chromium did not answer")

    with Server(("127.0.0.1", 0), Handler) as server:
        command = ["chromium", "--headless", "--no-sandbox", "--enable-unsafe-webgpu"]
        command += ["--disable-background-networking", "--disable-component-update"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        command += [f"--user-data-dir={profile}", f"http://127.0.0.1:{server.server_port}"]
        with subprocess.Popen(command) as browser:
            try:
                while not answers:
                    server.handle_request()
            finally:
                browser.terminate()
    return answers[0]


@pytest.fixture
def browser_device(tmp_path):
    """A WebGPU device whose `complaints()` are Chromium's about all that it has compiled."""
    from stepwell.backends.webgpu.runtime import WebGpuDevice

    if not shutil.which("chromium"):
        pytest.skip("needs Chromium (apt install chromium)")

    class Recording(WebGpuDevice):
        def load_kernels(self, kernels):
            self.shaders.extend(kernels)
            return super().load_kernels(kernels)

        def complaints(self):
            return ask_chromium(self.shaders, tempfile.mkdtemp(dir=tmp_path))

    device = Recording()
    device.shaders = []
    return device
