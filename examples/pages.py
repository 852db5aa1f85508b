"""Puts a page of web/ beside the model that it loads."""

import shlex
import shutil
import sys
from pathlib import Path

PAGES = Path(__file__).parent / "web"


def publish(site, page, *scripts):
    shutil.copy(PAGES / page, site / "index.html")
    for name in ("style.css", "page.js", *scripts):
        shutil.copy(PAGES / name, site)
    print(f"exported the model and its page to {site}\n")
    print("To open the page, run this and go to http://127.0.0.1:8000/")
    print(f"  {shlex.join([str(Path(sys.executable).with_name('stepwell')), 'serve', str(site)])}")
