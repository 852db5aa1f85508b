"""Chromium's WGSL compiler is stricter than wgpu's, so it gets every shader of the fast suite."""

import subprocess
import sys

import pytest

from stepwell.frontend.web.browser import blank_page

COMPILE = """async (sources) => {
  const adapter = await navigator.gpu.requestAdapter();
  const gpu = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  gpu.pushErrorScope("validation");
  const verdicts = Object.entries(sources).map(async ([name, code]) => {
    const { messages } = await gpu.createShaderModule({ code }).getCompilationInfo();
    const errors = messages.filter(({ type }) => type === "error");
    return errors.map(({ lineNum, message }) => `${name}:${lineNum}: ${message}`);
  });
  return (await Promise.all(verdicts)).flat();
}"""


@pytest.mark.slow
def test_chromium_accepts_every_shader(browsers, pytestconfig):
    browser, root = browsers(), pytestconfig.rootpath
    folder = root / "build" / "wgsl"
    if not folder.exists():  # `make test` has not recorded them.
        options = ["-m", "not slow", "--devices=webgpu", f"--record-wgsl={folder}"]
        subprocess.run([sys.executable, "-m", "pytest", *options], cwd=root, check=True)
    paths = sorted(folder.glob("*.wgsl"))
    assert len(paths) > 100
    with blank_page(browser, folder) as page:
        assert page.evaluate(COMPILE, {"wrong": "const x = 1 / 0;"})
        errors = [
            error
            for start in range(0, len(paths), 200)
            for error in page.evaluate(
                COMPILE, {p.name: p.read_text() for p in paths[start:][:200]}
            )
        ]
    assert errors == []
