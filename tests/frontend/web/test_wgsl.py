"""Chromium's WGSL compiler is stricter than wgpu's, so it gets every shader that the tests run."""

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
    folder = pytestconfig.rootpath / "build" / "wgsl"
    if not folder.exists():
        pytest.skip("there are no shaders yet; `make test` and `make test-slow` record them")
    paths = sorted(folder.glob("*.wgsl"))
    assert len(paths) > 100
    with blank_page(browsers(), folder) as page:
        assert page.evaluate(COMPILE, {"wrong": "const x = 1 / 0;"})
        errors = [
            error
            for start in range(0, len(paths), 200)
            for error in page.evaluate(
                COMPILE, {p.name: p.read_text() for p in paths[start:][:200]}
            )
        ]
    assert errors == []
