"""A run's results as text: each row as it comes, and tables of ratios in Markdown."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from benchmarks.contenders import COMPARISONS, OURS, Comparison

Run: TypeAlias = dict[str, Any]
"""What `--json` writes."""
Result: TypeAlias = dict[str, Any]

SHOWN_KERNELS = 12


@dataclass(frozen=True)
class Line:
    name: str
    group: str
    times: dict[str, float | str]
    """For each contender, with ours first: seconds, or a word for why there are none."""
    rate: str
    launches: int | None

    @property
    def ratio(self) -> float | None:
        """The best of the others' times, over ours."""
        ours, *others = self.times.values()
        timed = [seconds for seconds in others if not isinstance(seconds, str)]
        return min(timed) / ours if timed and not isinstance(ours, str) else None


@dataclass(frozen=True)
class Table:
    title: str
    lines: list[Line]

    def means(self) -> Iterator[str]:
        """Geometric means, each with the number of rows that have a ratio."""
        groups = defaultdict(list)
        for line in self.lines:
            if line.group != "extra":
                groups[line.group].append(line)
        if len(groups) > 1:
            groups["together"] = [line for lines in groups.values() for line in lines]
        for name, lines in groups.items():
            if ratios := [line.ratio for line in lines if line.ratio]:
                mean = statistics.geometric_mean(ratios)
                yield f"{name} {mean:.2f}x ({len(ratios)} of {len(lines)} rows)"


def tables(run: Run) -> list[Table]:
    """The comparisons whose contenders ran. With no peers at all, they show our times alone."""
    present = {label for row in run["rows"] for label in row["results"]}
    found = [
        comparison._replace(others=tuple(x for x in comparison.others if x in present))
        for comparison in COMPARISONS[run["target"]]
        if comparison.ours in present
    ]
    return [
        Table(comparison.title, [_line(row, comparison) for row in run["rows"]])
        for comparison in [comparison for comparison in found if comparison.others] or found
    ]


def _line(row: Result, comparison: Comparison) -> Line:
    times: dict[str, float | str] = {}
    for label in (comparison.ours, *comparison.others):
        ways = row["results"].get(label, [])
        right = [way for way in ways if "failure" not in way]
        # A first call counts for the way that is then the fastest.
        key = "kernel_seconds" if comparison.measure == "kernel_seconds" else "seconds"
        absent = "failed" if ways else "none"
        times[label] = min(right, key=lambda way: way[key])[comparison.measure] if right else absent
    ours = times[comparison.ours]
    has_rate = comparison.measure != "first_seconds" and not isinstance(ours, str)
    rate = _rate(row, float(ours)) if has_rate else ""
    counts = (way.get("launch_count") for way in row["results"].get(comparison.ours, []))
    return Line(row["name"], row["group"], times, rate, next(counts, None))


def _rate(row: Result, seconds: float) -> str:
    if row["flops"]:
        return _scaled(row["flops"] / seconds, {"TFLOP/s": 1e12, "GFLOP/s": 1e9})
    return _scaled(row["bytes"] / seconds, {"TB/s": 1e12, "GB/s": 1e9}) if row["bytes"] else ""


def _time(seconds: float | str) -> str:
    return (
        seconds if isinstance(seconds, str) else _scaled(seconds, {"s": 1, "ms": 1e-3, "us": 1e-6})
    )


def _scaled(value: float, units: dict[str, float]) -> str:
    unit = next((name for name, size in units.items() if value >= size), [*units][-1])
    return f"{float(f'{value / units[unit]:.3g}'):g} {unit}"


def markdown(run: Run) -> str:
    ways = [way for row in run["rows"] for ways in row["results"].values() for way in ways]
    devices = "; ".join(sorted({way["device"] for way in ways if way.get("device")}))
    shapes = "miniature" if run["small"] else "untuned" if run["untuned"] else "tuned"
    machine = f"{run['cores']} cores, first calls made {run['jobs']} at a time"
    parts = [f"{run['target']}, {shapes} shapes, {run['date']}, {machine}. {devices}."]
    for table in tables(run):
        cells = [["row", *table.lines[0].times, "ratio", "our rate", "our launches"]]
        for line in table.lines:
            ratio = f"{line.ratio:.2f}x" if line.ratio else ""
            times = map(_time, line.times.values())
            cells.append([line.name, *times, ratio, line.rate, str(line.launches or "")])
        parts += [f"**{table.title}**", grid(cells)]
        if means := ", ".join(table.means()):
            parts.append(f"Geometric means: {means}.")
    return "\n\n".join(parts) + "\n"


def grid(cells: Sequence[Sequence[str]]) -> str:
    """A Markdown table that also reads well as it is. Empty columns are left out."""
    columns = []
    for head, *body in zip(*cells, strict=True):
        if any(body):
            width = max(map(len, [head, *body]))
            rule, align = ("-" * (width - 1) + ":", str.rjust) if columns else ("-", str.ljust)
            column = [head, rule.rjust(width, "-"), *body]
            columns.append([align(cell, width) for cell in column])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def progress(row: Result) -> Iterator[str]:
    """Each contender's fastest way, and what failed."""
    for label, ways in row["results"].items():
        head = f"{row['name']:16} {label:20}"
        if right := [way for way in ways if "failure" not in way]:
            best = min(right, key=lambda way: way["seconds"])
            yield f"{head} {_time(best['seconds']):>8}  {', '.join(_facts(best))}"
            yield from _kernels(best.get("launches", []))
        for way in ways:
            if failure := way.get("failure", "").strip():
                brief = " ".join(failure.splitlines()[-2:])[-200:]
                yield f"{head} FAILED {way['way']}: {failure if OURS in label else brief}"


def _facts(way: Result) -> Iterator[str]:
    yield way["way"]
    for name in ("kernel", "first"):
        if seconds := way.get(f"{name}_seconds"):
            yield f"{name} {_time(seconds)}"
    if count := way.get("launch_count"):
        yield f"launches {count}"
    yield f"error {way['error']:.0e}"


def _kernels(launches: Sequence[tuple[str, float]]) -> Iterator[str]:
    """The kernels that take longest in all. The JSON has every launch."""
    times = defaultdict(list)
    for name, seconds in launches if len(launches) > 1 else ():
        times[name].append(seconds)
    for name in sorted(times, key=lambda name: -sum(times[name]))[:SHOWN_KERNELS]:
        each = f"{len(times[name])} x {_time(statistics.mean(times[name]))}"
        yield f"    {_time(sum(times[name])):>8} = {each} {name}"


def merged(runs: Sequence[Run]) -> Run:
    """Runs of one table with different contenders. Where two have the same, the later counts."""
    if len(kinds := {(run["target"], run["untuned"], run["small"]) for run in runs}) > 1:
        raise ValueError(f"the runs differ in (target, untuned, small): {sorted(kinds)}")
    rows: dict[str, Result] = {}
    for row in (row for run in runs for row in run["rows"]):
        rows.setdefault(row["name"], {**row, "results": {}})["results"].update(row["results"])
    return {**runs[-1], "rows": [*rows.values()]}
