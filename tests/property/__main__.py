"""Checks random programs against the reference, and prints each failure as a short script.

python -m tests.property --count 5000 --devices wasm,webgpu,jax --jobs 16
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from tests.property.checks import MODES, examine


def parse_options():
    def names(text):
        return text.split(",")

    parser = argparse.ArgumentParser(prog="python -m tests.property", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=100, help="how many programs")
    add("--start", type=int, default=0, help="the first seed")
    add("--step", type=int, default=1, help="8 from seed 0 is attention; from seed 4, products")
    add(
        "--devices",
        type=names,
        default="wasm,webgpu,jax",
        help="also cuda, and the interpreter for a target: cuda-interpreted, sm_80-interpreted, "
        "webgpu-interpreted",
    )
    add("--schedules", type=names, default=MODES, help=f"taken in turn; of {','.join(MODES)}")
    add("--jobs", type=int, default=1, help="how many processes")
    add(
        "--no-shrink", dest="shrink", action="store_false", help="print failures as they were drawn"
    )
    return parser.parse_args()


def main():
    options = parse_options()
    os.environ["STEPWELL_CACHE_BYTES"] = "0"
    os.environ.setdefault("STEPWELL_WEBGPU_LIMITS", "web")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    seeds = range(options.start, options.start + options.count * options.step, options.step)
    runs, sharpness, failed = dict.fromkeys(options.devices, 0), 0, 0
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        outcomes = pool.map(partial(examine, options), seeds)
        for done, (devices, sharp, failures) in enumerate(outcomes, 1):
            runs |= {device: runs[device] + 1 for device in devices}
            sharpness, failed = sharpness + sharp, failed + len(failures)
            for failure in failures:
                print(failure, end="\n\n", flush=True)
            if done % 50 == 0 or done == len(seeds):
                summary = f"{done} programs, run on {runs}: {failed} failures"
                print(f"# {summary}; {sharpness / done:.0%} of bounds are sharp", flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
