"""Running an export in Chromium, and comparing it with the results that Python recorded."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stepwell.backends.web.scripts import script
from stepwell.frontend.web import recording
from stepwell.frontend.web.browser import blank_page

if TYPE_CHECKING:
    from playwright.sync_api import Browser

TOLERANCE = 1e-4
"""The error that a float may have, as a share of the largest element of its array."""

_ROUNDING = {"F16": 2**-9, "BF16": 2**-6}
"""Two units in the last place, which a narrow float may be off by whatever the tolerance."""

_PAGES = (("webgpu", False), ("wasm", True), ("wasm", False))
"""Each device, and whether the page is cross-origin isolated."""

AS_HARDWARE = (
    "void Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { value: false })"
)
"""A script after which a page loads the shaders for a real GPU, whatever its adapter is."""


class Verdict(NamedTuple):
    passed: bool
    message: str


def verify(browser: Browser, directory: Path, tolerance: float = TOLERANCE) -> Iterator[Verdict]:
    """A verdict for each recorded call in each kind of page."""
    from playwright.sync_api import Error

    path = directory / recording.CASES
    recorded = json.loads(path.read_text()) if path.is_file() else {"cases": []}
    if not recorded["cases"]:
        raise ValueError(
            f"{directory} has no recorded results; name a directory that `web.export` wrote "
            "with `record=True`, and with arrays as examples"
        )
    for device, isolated in _PAGES:
        if device not in recorded["devices"]:
            continue
        try:
            for report in _reports(browser, directory, recorded, device, isolated=isolated):
                where = ", ".join([device, *_features(report["features"])])
                for case, comparisons in zip(recorded["cases"], report["calls"], strict=True):
                    shapes = ", ".join(f"{x['dtype']}{x['shape']}" for x in case["inputs"])
                    passed, finding = _judge(comparisons, tolerance)
                    yield Verdict(passed, f"{where}: {case['function']}({shapes}): {finding}")
        except Error as error:
            reason = error.message.removeprefix("Page.evaluate: ").partition("\n    at ")[0]
            yield Verdict(False, f"{device}: {reason}")


def _reports(
    browser: Browser, directory: Path, recorded: dict[str, Any], device: str, *, isolated: bool
) -> Iterator[dict[str, Any]]:
    """What a page finds. A software adapter also runs the shaders that most visitors will get."""
    job = json.dumps({"recorded": recorded, "arrays": recording.ARRAYS, "device": device})
    run = "async (job) => (await import('./stepwell-verify.js')).verify(JSON.parse(job))"
    extra = {"stepwell-verify.js": script("verify.js")}
    with blank_page(browser, directory, isolated=isolated, extra=extra) as page:
        yield (report := page.evaluate(run, job))
        if report["features"]["software"]:
            page.evaluate(AS_HARDWARE)
            yield page.evaluate(run, job)


def _features(features: dict[str, Any]) -> Iterator[str]:
    yield from (name for name in ("software", "subgroups", "f16", "vnni") if features[name])
    if features["relaxedSimd"]:
        yield "relaxed SIMD"
    if features["threads"] > 1:
        yield f"{features['threads']} threads"


def _judge(comparisons: list[dict[str, Any]], tolerance: float) -> Verdict:
    for x in comparisons:
        if x["error"] > max(tolerance, _ROUNDING.get(x["dtype"], 0)):
            element = f"element {x['index']} of {x['name']}"
            return Verdict(False, f"{element} is {x['actual']}, but was {x['expected']} in Python")
    return Verdict(True, f"largest error {max((x['error'] for x in comparisons), default=0):.1e}")
