"""The harness on miniature shapes, and the arithmetic of its tables."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import playwright
import pytest

ROOT = Path(__file__).parents[2]


def benchmarks(*arguments, check=True):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout if check else done.stderr


def cells(text):
    lines = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line] for line in lines if "--" not in line[0]]


def saved(path, times, untuned=False):
    """A run in which each contender has one way, or has failed where its time is None."""

    def way(seconds):
        return {"failure": "wrong"} if seconds is None else {"seconds": seconds, "first_seconds": 1}

    results = {name: {who: [way(x)] for who, x in row.items()} for name, row in times.items()}
    rows = [
        {"name": name, "group": "steps", "flops": 0, "bytes": 0, "results": found}
        for name, found in results.items()
    ]
    run = {"target": "cuda", "untuned": untuned, "small": False, "date": "", "cores": 1, "jobs": 1}
    path.write_text(json.dumps({**run, "rows": rows}))
    return path


def test_a_step_is_checked_and_timed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(playwright.__file__).parent / "driver"), os.pathsep)  # Node
    options = ["--small", "--quick", "--kernels"]
    text = benchmarks("wasm", "--rows", "mlp-sgd", *options, "--json", tmp_path / "run.json")
    [row] = json.loads((tmp_path / "run.json").read_text())["rows"]
    assert [*row["results"]] == ["stepwell/node", "stepwell/one-thread"]
    [exported], [jitted] = row["results"].values()
    assert all(0 < way["error"] < 1e-5 for way in (exported, jitted))
    ratio = exported["seconds"] / jitted["seconds"]
    assert cells(text)[1][3:] == [f"{ratio:.2f}x", str(jitted["launch_count"])]


def test_merged_runs_are_compared_with_the_best_peer_that_was_right(tmp_path):
    ours = saved(tmp_path / "ours.json", {"a": {"stepwell": 1}, "b": {"stepwell": 2}})
    peers = {"a": {"torch": 9, "jax": 8}, "b": {"torch": 4, "jax": None}}
    chart = tmp_path / "chart.svg"
    text = benchmarks("render", ours, saved(tmp_path / "peers.json", peers), "--svg", chart)
    assert cells(text)[:3] == [
        ["row", "stepwell", "torch", "jax", "ratio"],
        ["a", "1 s", "9 s", "8 s", "8.00x"],
        ["b", "2 s", "4 s", "failed", "2.00x"],
    ]
    assert "steps 4.00x (2 of 2 rows)" in text
    assert ">8.00x<" in chart.read_text()


def test_runs_of_different_shapes_are_not_merged(tmp_path):
    runs = [saved(tmp_path / f"{x}.json", {"a": {"stepwell": 1}}, x) for x in (False, True)]
    assert "the runs differ" in benchmarks("render", *runs, check=False)


def test_an_unknown_row_is_refused_with_the_choices():
    assert "unknown rows sofmax; choose from" in benchmarks("wasm", "--rows", "sofmax", check=False)


@pytest.mark.parametrize(
    ("actual", "error"),
    [([[3, 4]], 0), ([[3, 5]], 0.2), ([[3, None]], math.inf), ([[3]], math.inf), ([], math.inf)],
)
def test_relative_error(actual, error, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.data import relative_error

    assert relative_error(actual, [[3.0, 4.0]]) == pytest.approx(error)


def test_peak_memory_counts_arguments_and_results():
    [_, [_, ours, _, _]] = cells(benchmarks("memory", "--rows", "attention-512"))
    assert float(ours.removesuffix(" MiB")) >= 4 * 512 * 12 * 64 * 4 / 2**20
