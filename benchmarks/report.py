"""Turns a run's JSON into tables of times and ratios."""

from __future__ import annotations

import statistics
from collections import defaultdict
from typing import Any, TypeAlias

Run: TypeAlias = dict[str, Any]
Result: TypeAlias = dict[str, Any]


def best(row: Result, name: str) -> Result | None:
    ways = [way for way in row["results"].get(name, []) if "failure" not in way]
    return min(ways, key=lambda way: way["seconds"], default=None)


def line(row: Result) -> str:
    lines = []
    for name, ways in row["results"].items():
        for way in ways:
            text = f"{row['name']:16}{name:9}{way['way']:22}"
            if "seconds" in way:
                text += f"{way['seconds'] * 1e6:10.1f} us  first {way['first_seconds']:.2f} s"
            lines.append(
                text
                + (f"  {way['failure']}" if "failure" in way else f"  error {way['error']:.1e}")
            )
            totals = defaultdict(list)
            for kernel, seconds in way.get("launches", []):
                totals[kernel].append(seconds * 1e6)
            for kernel, times in sorted(totals.items(), key=lambda item: -sum(item[1]))[:12]:
                lines.append(
                    f"    {sum(times):9.1f} us = {len(times)} x {statistics.mean(times):.1f} {kernel}"
                )
    return "\n".join(lines)
