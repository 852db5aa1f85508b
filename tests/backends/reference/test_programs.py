"""Interpreting calls on tensors, and the host program."""

import numpy as np
import pytest

from stepwell.backends.device import CALLBACKS, Callback
from stepwell.backends.reference import programs
from stepwell.backends.reference.blocks import KernelFault
from stepwell.dialects.context import parse
from stepwell.dialects.types import BOOL, C64, F16, F32, I8, I32, U32, buffer, tensor
from stepwell.dialects.verifier import verify

ADD = """
kernel.func @add form=domain {
^bb0(%x: memref<4xi32>, %total: memref<4xi32>):
  %i = kernel.iota : !kernel.tile<4xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<4xi32>
  kernel.store %total[%i], %0 combine=add
  kernel.end
}
"""
X = np.arange(4, dtype=np.int32)


def run(text, *arguments):
    module = parse(ADD + text)
    verify(module)
    return [result.tolist() for result in programs.run(module, arguments)]


def test_a_tied_call_in_a_loop_updates_a_copy():
    text = """
    func.func @main(%x: tensor<2x2xi32>) -> (tensor<2x2xi32>, tensor<2x2xi32>) {
      %0 = tensor.for %x, %x count=2 consts=1 : tensor<2x2xi32> {
      ^bb0(%step: i32, %a: tensor<2x2xi32>, %b: tensor<2x2xi32>):
        %1 = kernel.call @add %a, %b ties=[1] : tensor<2x2xi32>
        tensor.yield %1
      }
      func.return %0, %x : tensor<2x2xi32>, tensor<2x2xi32>
    }
    """
    assert run(text, X.reshape(2, 2)) == [[[0, 3], [6, 9]], [[0, 1], [2, 3]]]


def test_buffers_in_an_arena_really_overlap():
    text = """
    func.func @main(%x: memref<4xi32>) -> memref<4xi32> {
      %first = kernel.alloc arena=0 : memref<4xi32>
      %second = kernel.alloc arena=0 offset=8 : memref<4xi32>
      %out = kernel.alloc : memref<4xi32>
      kernel.copy %x, %first
      kernel.copy %x, %second
      kernel.copy %first, %out
      func.return %out : memref<4xi32>
    }
    """
    assert run(text, X) == [[0, 1, 0, 1]]


def test_only_donated_arguments_may_change():
    text = """
    func.func @main(%x: memref<4xi32>, %y: memref<4xi32>) -> memref<4xi32> DONATED {
      kernel.launch @add %x, %y
      func.return %y : memref<4xi32>
    }
    """
    donating = text.replace("DONATED", "attributes {donated = #tensor.ints<[1]>}")
    assert run(donating, X, X.copy()) == [[0, 2, 4, 6]]
    with pytest.raises(KernelFault, match="argument 1 of @add is written, but is read-only"):
        run(text.replace("DONATED", ""), X, X.copy())


def test_loops_branches_and_callbacks(monkeypatch):
    below = Callback(lambda x: [x[3] < 10], (tensor((4,), I32),), (tensor((), BOOL),))
    monkeypatch.setitem(CALLBACKS, "below", below)
    text = """
    func.func @main(%x: memref<4xi32>) -> memref<4xi32> {
      %flag = kernel.alloc : memref<1xui32>
      %out = kernel.alloc : memref<4xi32>
      %ones = kernel.data data="0x01000000010000000100000001000000" : memref<4xi32>
      kernel.copy %x, %out
      scf.while () : () -> () {
        kernel.callback %out, %flag callee=below
        %more = kernel.read %flag : i1
        scf.condition(%more)
      } do {
        kernel.launch @add %x, %out
        scf.yield
      }
      %again = kernel.read %flag : i1
      scf.if %again {
        kernel.copy %x, %out
      }
      %one = alu.constant 1 : i32
      %three = alu.constant 3 : i32
      scf.for %i = %one to %three step %one : i32 {
        kernel.launch @add %ones, %out
      }
      func.return %out : memref<4xi32>
    }
    """
    assert run(text, X) == [[2, 6, 10, 14]]


@pytest.mark.parametrize(
    ("array", "stored", "expected"),
    [
        (np.array([1 + 2j], C64), buffer(2, F32), [1, 2]),
        (np.array([-1, 2], I8), buffer(2, I32), [-1, 2]),
        (np.array([True, False]), buffer(2, U32), [1, 0]),
        (np.array([-2.0], F16), buffer(1, U32), [0xC000]),
    ],
)
def test_storage_types(array, stored, expected):
    held = programs.reinterpret(array, stored)
    assert held.tolist() == expected
    assert programs.reinterpret(held, tensor(array.shape, array.dtype)).tobytes() == array.tobytes()
