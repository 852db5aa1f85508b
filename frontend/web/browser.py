"""Serving a directory to this machine alone, and opening it in headless Chromium."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepwell.backends.device import DeviceUnavailableError

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
"""The headers under which a page's workers may share memory."""

_PATIENCE = 200_000
"""The milliseconds that a page may take over anything, on a machine that is busy."""


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(
        self, *args: Any, directory: Path, isolated: bool, extra: Mapping[str, str]
    ) -> None:
        self.isolated, self.extra = isolated, extra
        self.extensions_map = {".js": "text/javascript", ".wasm": "application/wasm"}
        super().__init__(*args, directory=directory)

    def do_GET(self) -> None:
        if (text := self.extra.get(self.path[1:])) is None:
            return super().do_GET()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", self.guess_type(self.path))
        self.send_header("Content-Length", str(len(content := text.encode())))
        self.end_headers()
        self.wfile.write(content)

    def end_headers(self) -> None:
        for name, value in {
            "Cache-Control": "no-cache",
            **(ISOLATION if self.isolated else {}),
        }.items():
            self.send_header(name, value)
        super().end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):  # A page may close while it downloads.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving(
    directory: Path, *, isolated: bool = True, port: int = 0, extra: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Serves files from another thread, and gives their address. Port 0 is any that is free.

    `extra` has the texts of more files, by name, which are served as if they lay in `directory`.
    """
    if not directory.is_dir():
        raise NotADirectoryError(f"{directory} is not a directory")
    handler = partial(_Handler, directory=directory, isolated=isolated, extra=extra or {})
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def chromium(program: str | None = None, *, webgpu: bool = True) -> Iterator[Browser]:
    """A headless browser. With `webgpu` it has an adapter even where there is no GPU."""
    names = [program] if program else ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise DeviceUnavailableError(
            f"cannot find {' or '.join(names)}; on Debian: sudo apt-get install chromium"
        )
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise DeviceUnavailableError(
            "driving a browser needs Playwright: pip install 'stepwell[browser]'"
        ) from error
    flags = ["--enable-unsafe-webgpu" if webgpu else "--disable-features=WebGPUService"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=flags) as browser,
    ):
        yield browser


@contextmanager
def blank_page(
    browser: Browser,
    directory: Path,
    *,
    isolated: bool = True,
    extra: Mapping[str, str] | None = None,
) -> Iterator[Page]:
    """An empty page that lies in `directory`, so that it can import the modules there."""
    name = "stepwell-blank.html"
    extra = {name: '<!doctype html><link rel="icon" href="data:,">', **(extra or {})}
    with serving(directory, isolated=isolated, extra=extra) as address, new_page(browser) as page:
        page.goto(address + name)
        yield page


def new_page(browser: Browser) -> Page:
    page = browser.new_page()
    page.set_default_timeout(_PATIENCE)
    return page
