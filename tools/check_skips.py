"""Fails if pytest's JUnit reports show a test skipped for anything but the lack of a real GPU."""

from __future__ import annotations

import re
import sys
from xml.etree import ElementTree

LACKS_GPU = re.compile(r"real GPU|NVIDIA (GPU|driver)")


def main(reports: list[str]) -> int:
    refused = [
        f"skipped: {case.get('classname')}.{case.get('name')}: {skip.get('message')}"
        for report in reports
        for case in ElementTree.parse(report).iter("testcase")
        for skip in case.iter("skipped")
        if not LACKS_GPU.search(skip.get("message", ""))
    ]
    print("\n".join(refused) or "nothing was skipped but what needs a real GPU")
    return int(bool(refused))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
