"""Transfers, and host programs on a GPU."""

import json
import pickle
import threading

import numpy as np
import pytest

from stepwell.backends.device import CALLBACKS, Callback
from stepwell.backends.gpu.device import BATCH_COMMANDS
from stepwell.dialects.context import parse
from stepwell.dialects.types import DTYPES, I32, tensor

KERNELS = """
kernel.func @step form=thread threads=2 {
^bb0(%n: i32, %x: memref<2xi32>):
  %i = kernel.thread_id : i32
  %c3 = alu.constant 3 : i32
  %0 = kernel.load %x[%i] : i32
  %1 = alu.mul %0, %c3 : i32
  %2 = alu.add %1, %n : i32
  kernel.store %x[%i], %2
  kernel.end
}
kernel.func @add form=thread threads=2 {
^bb0(%x: memref<2xi32>, %y: memref<2xi32>, %out: memref<2xi32>):
  %i = kernel.thread_id : i32
  %0 = kernel.load %x[%i] : i32
  %1 = kernel.load %y[%i] : i32
  %2 = alu.add %0, %1 : i32
  kernel.store %out[%i], %2
  kernel.end
}
kernel.func @below_100 form=thread {
^bb0(%x: memref<2xi32>, %out: memref<1xi32>):
  %i = kernel.thread_id : i32
  %c100 = alu.constant 100 : i32
  %0 = kernel.load %x[%i] : i32
  %1 = alu.sub %c100, %0 : i32
  kernel.store %out[%i], %1
  kernel.end
}
"""
PAIR = tensor([2], I32)

# 10 * x + y, in ten launches of which only the first and the last see an argument or the result.
CHAIN = """
%a = kernel.alloc arena=0 : memref<2xi32>
%b = kernel.alloc arena=1 : memref<2xi32>
%c = kernel.alloc arena=2 : memref<2xi32>
kernel.copy %x, %c
kernel.launch @add %c, %y, %a
scf.for %k = %c0 to %c4 step %c1 : i32 {
  kernel.launch @add %a, %c, %b
  kernel.launch @add %b, %c, %a
}
kernel.launch @add %a, %c, %out
"""


def module(body):
    constants = "".join(f"%c{n} = alu.constant {n} : i32\n" for n in (0, 1, 4))
    return parse(f"""{KERNELS}
    func.func @main(%x: memref<2xi32>, %y: memref<2xi32>) -> memref<2xi32> {{
      {constants}
      %out = kernel.alloc : memref<2xi32>
      {body}
      func.return %out : memref<2xi32>
    }}""")


def load(gpu, body):
    return gpu.load(pickle.loads(pickle.dumps(gpu.build(module(body)))))


def pair(gpu, *numbers):
    return gpu.upload(np.array(numbers, I32))


def call(gpu, executable, x, y=(0, 0)):
    [result] = executable([pair(gpu, *x), pair(gpu, *y)])
    return gpu.download(result, PAIR).tolist()


def stepped(x, counters):
    for counter in counters:
        x = (x * 3 + counter + 2**31) % 2**32 - 2**31
    return x


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_array_makes_the_round_trip(gpu, dtype):
    whole = (np.arange(-300, 306) * 0.75).astype(np.int64).astype(dtype).reshape(6, 101)
    swapped = whole.astype(dtype.newbyteorder()) if dtype.kind in "iufc" else whole
    for array in (whole, whole.T, whole[::2, ::-3], whole[:0], whole[1, 2, ...], swapped):
        given = array.copy(order="K") if array.flags.forc else array
        buffer = gpu.upload(given)
        if given is not array:
            given[...] = 0
        result = gpu.download(buffer, tensor(array.shape, dtype))
        assert (result.dtype, result.shape) == (dtype, array.shape)
        assert result.tobytes() == array.astype(dtype).tobytes()


def test_a_plan_is_json(gpu):
    plan = gpu.build(module(CHAIN)).plan
    assert json.loads(json.dumps(plan)) == plan
    assert [step["op"] for step in plan["steps"]] == ["copy", "launch", "for", "launch"]


@pytest.mark.parametrize("stop", [3, 9, 2 * BATCH_COMMANDS + 10])
def test_a_counted_loop_passes_its_counter(gpu, stop):
    body = f"""
    %start = alu.constant 3 : i32
    %stop = alu.constant {stop} : i32
    kernel.copy %x, %out
    scf.for %k = %start to %stop step %c1 : i32 {{
      kernel.launch @step %k, %out
    }}
    kernel.launch @step %c4, %out"""
    executable = load(gpu, body)
    for x in (1, 2):
        assert call(gpu, executable, (x, 5)) == [stepped(v, [*range(3, stop), 4]) for v in (x, 5)]


def test_loops_and_branches_that_read_from_the_device(gpu):
    body = """
    %flag = kernel.alloc arena=0 : memref<1xi32>
    kernel.copy %x, %out
    scf.while () : () -> () {
      kernel.launch @below_100 %out, %flag
      %more = kernel.read %flag : i1
      scf.condition(%more)
    } do {
      kernel.launch @step %c1, %out
      scf.yield
    }
    scf.for %k = %c1 to %c4 step %c1 : i32 {
      kernel.launch @below_100 %out, %flag
      %small = kernel.read %flag threshold=-400 : i1
      scf.if %small {
        scf.for %j = %c0 to %c4 step %c1 : i32 {
          kernel.launch @step %k, %out
          kernel.launch @step %j, %out
        }
      } else {
        kernel.launch @step %k, %out
      }
    }"""
    counters = [1] * 4 + [1, 0, 1, 1, 1, 2, 1, 3] + [2, 3]
    assert call(gpu, load(gpu, body), (1, 2)) == [stepped(x, counters) for x in (1, 2)]


def test_constants_and_callbacks(gpu, monkeypatch):
    monkeypatch.setitem(CALLBACKS, "flip", Callback(lambda x: [x[::-1]], (PAIR,), (PAIR,)))
    body = """
    %data = kernel.data data="0100000002000000" : memref<2xi32>
    %a = kernel.alloc arena=0 : memref<2xi32>
    %b = kernel.alloc arena=1 : memref<2xi32>
    kernel.launch @add %x, %data, %a
    kernel.callback %a, %b callee=flip
    kernel.launch @add %b, %data, %out"""
    assert call(gpu, load(gpu, body), (10, 20)) == [23, 13]


def test_results_stay_right_while_addresses_change(gpu):
    executable = load(gpu, CHAIN)
    inputs = [(pair(gpu, n, -n), pair(gpu, 1, n)) for n in range(12)]
    order = np.random.default_rng(0).integers(0, 12, (40, 2)).tolist()
    results = [executable([inputs[i][0], inputs[j][1]])[0] for i, j in order]
    actual = [gpu.download(result, PAIR).tolist() for result in results]
    assert actual == [[10 * i + 1, j - 10 * i] for i, j in order]


def test_a_steady_loop_makes_nothing_new(gpu, monkeypatch):
    executable, x, y = load(gpu, CHAIN), pair(gpu, 0, 0), pair(gpu, 1, 2)
    for _ in range(8):
        [y] = executable([x, y])
    reserved = gpu.pool.reserved_bytes
    slow_path = {"cuda": "graph_for", "webgpu": "bind"}[gpu.platform]
    monkeypatch.delattr(f"stepwell.backends.{gpu.platform}.batch.Batch.{slow_path}")
    for _ in range(8):
        [y] = executable([x, y])
    assert gpu.download(y, PAIR).tolist() == [1, 2]
    assert gpu.pool.reserved_bytes == reserved


def test_emptying_the_pool_leaves_functions_and_live_buffers_alone(gpu):
    executable = load(gpu, CHAIN)
    for _ in range(3):
        [result] = executable([pair(gpu, 1, 2), pair(gpu, 3, 4)])
        gpu.pool.empty()
        assert gpu.pool.reserved_bytes == gpu.pool.used_bytes
        assert gpu.download(result, PAIR).tolist() == [13, 24]


def test_threads_share_a_function(gpu):
    executable, results = load(gpu, CHAIN), {}

    def work(n):
        results[n] = [call(gpu, executable, (n, k)) for k in range(5)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [[10 * n, 10 * k] for k in range(5)] for n in range(3)}


def test_timing_names_batches_or_launches(gpu):
    executable = load(gpu, CHAIN)
    for each_launch, names in ((False, ["batch"]), (True, ["copy"] + ["kernel_add"] * 10)):
        with gpu.timed(each_launch=each_launch) as spans:
            assert call(gpu, executable, (1, 2)) == [10, 20]
        assert [span.name for span in spans] == names
        assert all(span.seconds >= 0 for span in spans)
        assert sum(span.seconds for span in spans) > 0
