"""`stepwell-opt` and `stepwell`, as a user at a terminal meets them."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from stepwell import cli, opt
from stepwell.backends.devices import PLATFORMS
from stepwell.dialects.context import MAX_NESTING
from stepwell.passes.registry import PASSES

GOOD = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = alu.exp %x : tensor<4xf32>
  func.return %0 : tensor<4xf32>
}
"""
BAD = GOOD.replace("alu.exp", "alu.clz")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `stepwell-opt` on a file, and returns its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        Path("f.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
        try:
            status = opt.main(["f.mlir", *arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_the_installed_command_reads_stdin_and_shows_no_traceback(tmp_path):
    command = Path(sysconfig.get_path("scripts"), "stepwell-opt")
    done = subprocess.run([command], input=BAD, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines() == [
        "<stdin>:2:3: error: alu.clz: (C4) not defined on float32",
        "  %0 = alu.clz %x : tensor<4xf32>",
        "  ^",
    ]


@pytest.mark.parametrize("text", [GOOD, BAD, f"{GOOD}// -----\n{BAD}"])
def test_crlf_and_a_byte_order_mark_change_nothing(run, text):
    windows = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert run(windows, "--split-input-file") == run(text, "--split-input-file")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (GOOD.replace("%x :", "%y :"), r"2:16: error: %y is not defined"),
        (GOOD[:-2], r"4:1: error: "),
        ('"' + "a" * 100, r"1:1: error: .* closing string"),
        ("func.return", r"1:1: error: func.return: "),
        ("", r"1:1: error: "),
        (b"\x00\xff\xfe binary", r"1:1: error: "),
        ("tensor.checkpoint {\n" * 5000, rf"\d+:1: error: regions may nest at most {MAX_NESTING}"),
        ("builtin.module attributes {a = " + "[" * 5000, r"1:\d+: error: .* nested too deeply"),
    ],
    ids=lambda part: ascii(part[:20]),
)
def test_bad_text_gets_its_place(run, text, error):
    status, output, errors = run(text)
    assert (status, output) == (1, "")
    assert re.match(rf"f\.mlir:{error}", errors)


def test_the_deepest_nesting_that_is_allowed_works(run):
    depth = MAX_NESTING - 1
    loops = "tensor.checkpoint {\n" * depth + "tensor.yield\n}\n" * depth
    status, output, _ = run(f"func.func @main() {{\n{loops}func.return\n}}")
    assert (status, output.count("tensor.checkpoint")) == (0, depth)


def test_parts_keep_their_line_numbers_and_one_failure_does_not_stop_the_rest(run):
    status, output, errors = run("// -----\n".join([GOOD, BAD, GOOD]), "--split-input-file")
    assert (status, output.count("alu.exp")) == (1, 2)
    assert errors.startswith("f.mlir:7:3: error:")


@pytest.mark.parametrize(
    ("text", "comment", "status"),
    [
        (BAD, "// expected-error @+2 {{(C4) not defined}}", 0),
        (BAD, "// expected-error @+2 {{another message}}", 1),
        (BAD, "// expected-error @below {{(C4) not defined}}", 1),
        (BAD, "", 1),
        (GOOD, "// expected-error @+2 {{(C4) not defined}}", 1),
        (GOOD, "", 0),
    ],
)
def test_diagnostics_must_be_exactly_those_expected(run, text, comment, status):
    assert run(f"{comment}\n{text}", "--verify-diagnostics")[0] == status


@pytest.mark.parametrize(
    ("pipeline", "error"),
    [
        ("simplfy", "unknown pass `simplfy`"),
        ("simplify{", "Expected argument name"),
        ("simplify{fast=1}", '"fast"'),
        ("legalise-types{target=tpu}", "unknown target 'tpu'; the targets are wasm, webgpu, cuda"),
        ("lower-to-wgsl{arch=sm_80}", "unknown WebGPU arch 'sm_80'"),
        ("lower-to-wat{arch=sm_80}", "unknown Wasm arch 'sm_80'"),
        ("lower-to-cuda{arch=hopper}", "got 'hopper'"),
        ("lower-to-cuda{threads=2}", "lower-to-cuda has no option `threads`"),
    ],
)
def test_a_bad_pipeline_is_a_usage_error(run, pipeline, error):
    status, _, errors = run(GOOD, "-p", pipeline)
    assert status == 2 and error in errors


def test_source_needs_lowered_ir(run):
    status, _, errors = run(GOOD, "-t", "wgsl")
    assert status == 1 and "add `-p lower-to-wgsl`" in errors


def test_dumps_and_timings_go_to_standard_error(run):
    _, plain, _ = run(GOOD, "-p", "inline,simplify")
    _, output, errors = run(GOOD, "-p", "inline,simplify", "--print-ir-after-all", "--time-passes")
    assert output == plain and plain in errors
    assert re.findall(r"// IR after (\S+)", errors) == ["inline", "simplify"]
    assert re.findall(r" ms  (\S+)", errors) == ["inline", "simplify", "total"]


def test_locations_survive_passes(run):
    _, output, _ = run(GOOD, "-p", "simplify", "--print-debuginfo")
    assert re.search(r'alu\.exp .* loc\("f\.mlir":2:3\)', output)


def test_locations_in_files_of_any_name_read_back(run):
    _, output, _ = run(
        GOOD.replace("%x : tensor<4xf32>", '%x : tensor<4xf32> loc("modèle.py":1:2)'),
        "--print-debuginfo",
    )
    assert run(output, "--print-debuginfo")[1].count('loc("mod\\C3\\A8le.py":1:2)') == 1


def test_a_failure_leaves_the_output_file_alone(run):
    assert run(GOOD, "-o", "out.mlir") == (0, "", "")
    assert run(BAD, "-o", "out.mlir")[0] == 1
    assert "alu.exp" in Path("out.mlir").read_text()


def test_a_missing_file(tmp_path, capsys):
    assert opt.main([str(tmp_path / "absent.mlir")]) == 1
    assert "No such file" in capsys.readouterr().err


def test_help_lists_every_pass_and_pipeline(run):
    _, output, _ = run(GOOD, "--help")
    listed = set(re.findall(r"(?m)^  ([a-z-]+)", output))
    assert listed >= {known.name for known in PASSES} | {"lower-to-wat", "lower-to-cuda"}


def test_devices_lists_every_platform_and_one_default(capsys):
    assert cli.main(["devices"]) == 0
    output = capsys.readouterr().out
    assert re.findall(r"(?m)^(\S+)  ", output) == list(PLATFORMS)
    assert output.count("(default)") == 1
