"""Chromium's WGSL compiler is stricter than wgpu's, so it gets every shader that the tests run."""

import pytest


@pytest.mark.slow
def test_chromium_accepts_every_shader(chromium_complaints, pytestconfig):
    folder = pytestconfig.rootpath / "build" / "wgsl"
    if not folder.exists():
        pytest.skip("there are no shaders yet; `make test` and `make test-slow` record them")
    sources = {path.name: path.read_text() for path in sorted(folder.glob("*.wgsl"))}
    assert len(sources) > 100
    assert chromium_complaints({"wrong": "const x = 1 / 0;"})
    assert chromium_complaints(sources) == []
