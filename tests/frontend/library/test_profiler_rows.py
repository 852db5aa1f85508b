"""The profiler changes no result, and leaves its trace where JAX leaves its own."""

import tempfile
from pathlib import Path

import numpy as np

from tests.frontend.library.cases import Case, normal, table


def traces_in(folder):
    return np.int32(len(list(Path(folder).glob("plugins/profile/*/perfetto_trace.json.gz"))))


def compute(module, x):
    with module.default_device("cpu"):  # An interpreter has no clock.
        return np.asarray(module.numpy.tanh(np.asarray(x)))


def between_calls(module, _, x, **options):
    with tempfile.TemporaryDirectory() as folder:
        module.profiler.start_trace(folder, **options)
        y = compute(module, x)
        module.profiler.stop_trace()
        return y, traces_in(folder)


def in_block(module, trace, x, **options):
    with tempfile.TemporaryDirectory() as folder:
        with trace(folder, **options):
            y = compute(module, x)
        return y, traces_in(folder)


CASES = [
    Case(f"profiler.{name}", normal(5), create_perfetto_trace=True, call=call, eager=True)
    for name, call in [
        ("start_trace", between_calls),
        ("stop_trace", between_calls),
        ("trace", in_block),
    ]
]

test_table = table(CASES)
