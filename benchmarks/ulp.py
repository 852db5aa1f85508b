"""The worst error of each transcendental function on each device, in units in the last place.

    python benchmarks/ulp.py wasm webgpu cuda [--dtype float64] [--count 4000000]

Results are compared with NumPy's in a wider type. The output is the table of docs/numerics.md.
"""

import argparse
import math

import numpy as np

import stepwell as sw


def _in_double(function):
    return lambda x: np.vectorize(function, otypes=[float])(x.astype(float))


FUNCTIONS = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "pow": np.power,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan2": np.arctan2,
    "tanh": np.tanh,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": _in_double(math.erf),
    "erfc": _in_double(math.erfc),
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "div": np.divide,
    "rem": np.fmod,
}
"""The true value of each function of `lax`."""


def _spread(rng, dtype, count):
    """Normal numbers: of every size, of ordinary sizes, close to 1, and up to where exp ends."""
    info, share = np.finfo(dtype), count // 8
    parts = [
        2 ** rng.uniform(info.minexp, info.maxexp, 2 * share),
        2 ** rng.uniform(-12, 5, 2 * share),
        1 + rng.choice([-1, 1], share) * 2 ** rng.uniform(-info.nmant, -1, share),
        rng.uniform(0, 10, 2 * share),
        rng.uniform(0, math.log(info.max) + 1, share),
    ]
    return rng.permutation(np.concatenate(parts) * rng.choice([-1, 1], 8 * share)).astype(dtype)


def arguments(name, dtype, count):
    """About `count` seeded arguments for a function, with its hardest cases among them."""
    rng = np.random.default_rng(0)
    x, y = _spread(rng, dtype, count), _spread(rng, dtype, count)
    if name in ("sin", "cos", "tan"):  # The floats nearest to multiples of pi / 2.
        x[::4] = np.round(2 ** rng.uniform(0, 30, len(x[::4]))) * (np.pi / 2)
    if name == "pow":  # Exponents that spread the results over the whole range.
        x[::2] = np.where(abs(x[::2]) == 1, 2, abs(x[::2]))
        y[::2] = rng.uniform(-1, 1, len(x[::2])) * math.log(np.finfo(dtype).max) / np.log(x[::2])
        y[1::4] = np.round(y[1::4])
    return (x, y) if name in ("pow", "atan2", "div", "rem") else (x,)


def errors(name, operands, result):
    """The error of each result. One that should be denormal may be zero instead."""
    info = np.finfo(result.dtype)
    wide = np.float64 if result.dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        true = FUNCTIONS[name](*(x.astype(wide) for x in operands))
        nearest = true.astype(result.dtype)
        unit = np.ldexp(wide(1), np.maximum(np.frexp(true)[1] - 1, info.minexp) - info.nmant)
        error = np.nan_to_num(abs(result - true) / unit, nan=np.inf, posinf=np.inf)
    flushed = (abs(true) < info.tiny) & (abs(result) <= info.tiny)
    same = (result == nearest) & np.isinf(result) | np.isnan(result) & np.isnan(true)
    return np.where(flushed | same, 0, error)


def worst(name, device, dtype, count):
    operands = arguments(name, dtype, count)
    with sw.default_device(device):
        result = np.asarray(sw.jit(getattr(sw.lax, name))(*operands))
    return errors(name, operands, result).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--count", type=int, default=4_000_000)
    options = parser.parse_args()
    print("| function |", " | ".join(options.devices), "|\n|---|" + "---|" * len(options.devices))
    with sw.enable_x64(options.dtype == "float64"):
        for name in FUNCTIONS:
            row = [worst(name, device, options.dtype, options.count) for device in options.devices]
            print(f"| `{name}` |", " | ".join(f"{error:.1f}" for error in row), "|", flush=True)


if __name__ == "__main__":
    main()
