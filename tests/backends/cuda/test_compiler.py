"""What NVRTC makes of our source."""

import re

import pytest

from stepwell.backends import plan
from stepwell.backends.cuda import compiler
from stepwell.backends.cuda.capabilities import for_arch
from stepwell.backends.cuda.printer import print_kernel, print_module
from stepwell.dialects.context import parse


def copy_kernel(name="exp", stored="f32", held="f32", lanes=4, combine="set"):
    return parse(f"""
    kernel.func @{name} form=thread grid=4 threads=64 {{
    ^bb0(%x: memref<4096x{stored}>, %y: memref<4096x{stored}>):
      %thread = kernel.thread_id : i32
      %lanes = alu.constant {lanes} : i32
      %i = alu.mul %thread, %lanes : i32
      %inside = alu.lt %thread, %lanes : i1
      %0 = kernel.load %x[%i + 16] if %inside : vector<{lanes}x{held}>
      kernel.store %y[%i], %0 combine={combine}
      kernel.end
    }}""")


def ptx(module, arch="sm_90a"):
    return compiler.compile_program(print_module(module), arch, ptx=True).decode()


@pytest.mark.parametrize(
    ("stored", "held", "lanes", "count"),
    [("f32", "f32", 4, 1), ("f32", "f32", 8, 2), ("ui16", "ui32", 8, 1), ("ui8", "ui32", 4, 1)],
)
def test_vectors_move_in_as_few_accesses_as_can_be(stored, held, lanes, count):
    text = ptx(copy_kernel(stored=stored, held=held, lanes=lanes))
    assert (text.count("ld.global"), text.count("st.global")) == (count, count)


def test_nothing_can_be_read_ahead_of_the_wait_for_the_previous_kernel():
    text = ptx(copy_kernel())
    assert text.index("griddepcontrol.wait") < text.index("ld.global")
    assert "ld.global.nc" not in text
    older = ptx(copy_kernel(), "sm_80")
    assert "griddepcontrol" not in older
    assert "ld.global.nc" in older


def test_a_narrow_combining_store_swaps_whole_words():
    assert re.search(r"atom\S*cas\.b64", ptx(copy_kernel(stored="i8", held="i32", combine="max")))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_kernels_are_batched_and_compiled_once(arch, monkeypatch):
    sources = [print_kernel(*plan.kernels(copy_kernel(name))) for name in ("a", "b")]
    first, second = compiler.compile_kernels(sources, arch)
    assert first is second
    assert first.startswith(b"\x7fELF")
    monkeypatch.delattr(compiler, "compile_program")
    assert compiler.compile_kernels(sources[1:], arch) == [first]


def test_errors_name_their_cause():
    with pytest.raises(RuntimeError, match='identifier "nonsense" is undefined'):
        compiler.compile_program("nonsense x;", "sm_80")
    with pytest.raises(ValueError, match=r"expected sm_75 or later.*got 'sm_60'"):
        for_arch("sm_60")
