"""A pytest plugin under which the `cuda` device runs on the host.

NVRTC still has to accept each program, but what the stand-in driver loads is the same source,
built by the host's compiler. The real bindings load only one driver in a process.
"""

import ctypes
import dataclasses
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

from stepwell.backends.cuda import compiler, runtime

HERE = Path(__file__).parent
FOLDER = tempfile.TemporaryDirectory()
NUMBERS = itertools.count()
compile_program, for_arch = compiler.compile_program, runtime.for_arch


def build(text, name):
    path = f"{FOLDER.name}/{name}"
    flags = [
        "-shared",
        "-fPIC",
        "-w",
        "-std=c++17",
        "-fno-gnu-unique",
        f"-Wl,-soname,{name},-Bsymbolic",
    ]
    subprocess.run(["c++", *flags, "-xc++", "-", "-o", path], input=text, text=True, check=True)
    return path


def compile_for_host(text, arch):
    compile_program(text, arch)
    waits = int("_sync" in text)
    entries = [f"ENTRY({name}, {waits})" for name in re.findall(r"^// (\w+)<<<", text, re.M)]
    unit = "\n".join([(HERE / "device.h").read_text(), text, *entries])
    return build(unit, f"kernels{next(NUMBERS)}.so").encode() + b"\0"


ctypes.CDLL(build((HERE / "driver.cpp").read_text(), "libcuda.so.1"))
ctypes.CDLL(build((HERE / "cublas.cpp").read_text(), "libcublasLt.so.13"))
compiler.compile_program = compile_for_host
# The host cannot run the instructions that are inline PTX.
runtime.for_arch = lambda arch: dataclasses.replace(for_arch(arch), instructions=frozenset())
