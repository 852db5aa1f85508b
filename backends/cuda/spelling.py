"""How CUDA C++ writes numbers and the rows of `alu`, and the definitions that kernels rely on."""

from __future__ import annotations

from typing import Any

import numpy as np

from stepwell.backends.gpu.printer import element_name
from stepwell.dialects.types import BOOL, F32, F64, I32, I64, U32, U64, DType

PRELUDE = r"""using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Consecutive elements, which move in accesses of up to 128 bits.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) vec {
  T lane[N];
};

// The low bits of `x`, or all of them followed by zeros.
template <typename To, typename From>
__device__ __forceinline__ To bitcast(From x) {
  To y = 0;
  memcpy(&y, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return y;
}

// Atomically replaces an element of any width, by way of the word that holds it.
template <typename T, typename Function>
__device__ __forceinline__ void update(T* place, Function function) {
  u64* word = (u64*)(u64(place) & ~7ull);
  const int shift = 8 * (u64(place) & 7);
  u64 seen = *word, expected;
  do {
    expected = seen;
    const T old = bitcast<T>(expected >> shift);
    const u64 change = bitcast<u64>(old) ^ bitcast<u64>(T(function(old)));
    seen = atomicCAS(word, expected, expected ^ (change << shift));
  } while (seen != expected);
}

// NaN wins, and 0.0 is above -0.0.
__device__ __forceinline__ f32 max_f32(f32 x, f32 y) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x != x || x > y || (x == y && signbit(y)) ? x : y;
#endif
}

__device__ __forceinline__ f32 min_f32(f32 x, f32 y) { return -max_f32(-x, -y); }

__device__ __forceinline__ f32 exp2_f32(f32 x) {
#if __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

// Lets the next kernel start up. Unless its address escapes, an input counts as constant, and the
// compiler may read it ahead of `follow_previous_kernel`.
template <typename... T>
__device__ __forceinline__ void begin(T*... buffers) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  ([](const void* buffer) { asm volatile("" :: "l"(buffer) : "memory"); }(buffers), ...);
#endif
}

// Each block has its share of a buffer brought into the second-level cache.
__device__ __forceinline__ void prefetch(const void* buffer, u32 bytes, u32 blocks) {
#if __CUDA_ARCH__ >= 900
  const u32 share = (bytes / blocks + 128) & ~127u, start = blockIdx.x * share, end = bytes & ~15u;
  if (threadIdx.x == 0 && start < end)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 :: "l"((u64(buffer) & ~15ull) + start), "r"(min(share, end - start)));
#endif
}

// Waits for the kernel before, which may still be running, and so for all that it waits for.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
"""

# `{T}` is the result's type, and `{U}` is the unsigned type of the operands' width.
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "shl": "<<", "shr": ">>"}
_COMMON = {name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()} | {
    "neg": "-{0}",
    "select": "{0} ? {1} : {2}",
    "convert": "{T}({0})",
    "bitcast": "bitcast<{T}>({0})",
}
_WRAPPING = {
    name: f"{{U}}({{0}}) {_INFIX[name]} {{U}}({{1}})" for name in ("add", "sub", "mul", "shl")
} | {"neg": "-{U}({0})"}


def _integers(suffix: str) -> dict[str, str]:
    return _COMMON | {
        "rem": "{0} % {1}",
        "max": "max({0}, {1})",
        "min": "min({0}, {1})",
        "not": "~{0}",
        "popcount": f"__popc{suffix}({{0}})",
        "clz": f"__clz{suffix}({{0}})",
    }


def _floats(suffix: str) -> dict[str, str]:
    unary = "sqrt rsqrt floor ceil trunc exp expm1 log log1p sin cos tan tanh erf erfc"
    calls = {name: f"{name}{suffix}({{0}})" for name in unary.split()}
    calls |= {"abs": f"fabs{suffix}({{0}})", "round": f"rint{suffix}({{0}})"}
    for name, function in (("pow", "pow"), ("atan2", "atan2"), ("rem", "fmod")):
        calls[name] = f"{function}{suffix}({{0}}, {{1}})"
    # NaN wins, and 0.0 is above -0.0.
    calls["max"] = "{0} != {0} || {0} > {1} || ({0} == {1} && signbit({1})) ? {0} : {1}"
    calls["min"] = "{0} != {0} || {0} < {1} || ({0} == {1} && signbit({0})) ? {0} : {1}"
    return _COMMON | calls | {"fma": f"fma{suffix}({{0}}, {{1}}, {{2}})"}


ROWS = {
    BOOL: _COMMON | {"not": "!{0}"},
    I32: _integers("") | _WRAPPING,
    I64: _integers("ll") | _WRAPPING,
    U32: _integers(""),
    U64: _integers("ll"),
    F32: _floats("f")
    | {name: f"{name}_f32({{0}}, {{1}})" for name in ("max", "min")}
    | {"exp2": "exp2_f32({0})"}
    # Fused with a product, `x * c - max(x * c)` would not be 0, and its exponential may overflow.
    | {"sub": "__fsub_rn({0}, {1})"},
    F64: _floats(""),
}
"""By the element type of the last operand, and then by name."""

ATOMICS = {(F32, "add"): "atomicAdd", (F64, "add"): "atomicAdd"} | {
    (dtype, name): f"atomic{name.title()}"
    for dtype in (I32, U32, U64)
    for name in ("add", "max", "min", "and", "or", "xor")
}

_SUFFIXES = {I32: "", U32: "u", I64: "ll", U64: "ull", F32: "f", F64: ""}


def literal(number: Any, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if number else "false"
    has_text = np.isfinite(number) if dtype.kind == "f" else not 0 > number == np.iinfo(dtype).min
    if not has_text:
        words = np.dtype(f"u{dtype.itemsize}")
        return f"bitcast<{element_name(dtype)}>({int(number.view(words)):#x}{_SUFFIXES[words]})"
    text = str(number) + _SUFFIXES[dtype]
    return f"({text})" if text.startswith("-") else text
