"""The kernel interpreter: what each form computes, and each fault that it must report."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.backends.reference import kernels
from stepwell.backends.reference.blocks import Checks, KernelFault
from stepwell.backends.reference.races import Access, Events, History
from stepwell.dialects.context import parse
from stepwell.dialects.verifier import verify


def launch(header, body, *arrays, checks=None):
    names = {"float32": "f32", "int32": "i32", "int8": "i8"}
    types = [f"memref<{x.size}x{names[x.dtype.name]}>" for x in arrays]
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=False))
    module = parse(f"kernel.func @k {header} {{\n^bb0({arguments}):\n{body}\nkernel.end\n}}")
    verify(module)
    kernels.launch(module.body.block.first_op, arrays, checks)


def threads(body, *arrays, grid=2, checks=None):
    """Runs blocks of four threads. `%t` is the thread, `%g` its number in the grid."""
    prologue = """
        %t = kernel.thread_id : i32
        %block = kernel.block_id : i32
        %g = kernel.index %block, %t -> (%block * 4 + %t) : i32
        %zero = alu.constant 0 : i32
        %one = alu.constant 1 : i32
        %s = kernel.shared : memref<4xi32>
    """
    launch(f"form=thread grid={grid} threads=4", prologue + body, *arrays, checks=checks)


def ints(size):
    return np.zeros(size, np.int32)


def test_domain_form_contracts_and_reduces():
    a, b = np.arange(6, dtype=np.float32), np.arange(12, dtype=np.float32)
    c = np.zeros(2, np.float32)
    body = """
        %i = kernel.iota : !kernel.tile<2x1x1xi32>
        %j = kernel.iota : !kernel.tile<1x4x1xi32>
        %k = kernel.iota : !kernel.tile<1x1x3xi32>
        %ik = kernel.index %i, %k -> (%i * 3 + %k) : !kernel.tile<2x1x3xi32>
        %kj = kernel.index %k, %j -> (%k * 4 + %j) : !kernel.tile<1x4x3xi32>
        %x = kernel.load %a[%ik] : !kernel.tile<2x1x3xf32>
        %y = kernel.load %b[%kj] : !kernel.tile<1x4x3xf32>
        %z = alu.constant 1.0 : !kernel.tile<2x4x1xf32>
        %p = kernel.contract %x, %y, %z axes=[2] : !kernel.tile<2x4x1xf32>
        %m = kernel.reduce %p kind=max axes=[1] : !kernel.tile<2x1x1xf32>
        kernel.store %c[%i], %m
    """
    launch("form=domain", body, a, b, c)
    np.testing.assert_array_equal(c, (a.reshape(2, 3) @ b.reshape(3, 4) + 1).max(axis=1))


@pytest.mark.parametrize("batch", [1, 8, 1 << 20])
def test_tile_form_masks_its_last_tile_in_batches_of_any_size(batch, monkeypatch):
    monkeypatch.setattr(kernels, "BATCH_ELEMENTS", batch)
    a, b = np.arange(-5, 5, dtype=np.int8), ints(10)
    body = """
        %block = kernel.block_id : i32
        %i = kernel.iota : !kernel.tile<4xi32>
        %p = kernel.index %block, %i -> (%block * 4 + %i) : !kernel.tile<4xi32>
        %inside = kernel.nonnegative %p -> (9 - %p) : !kernel.tile<4xi1>
        %x = kernel.load %a[%p] if %inside : !kernel.tile<4xi32>
        %y = alu.add %x, %block : !kernel.tile<4xi32>
        kernel.store %b[%p], %y if %inside
    """
    launch("form=tile grid=3", body, a, b)
    np.testing.assert_array_equal(b, a + np.arange(10) // 4)


def test_each_thread_takes_its_own_path():
    out = ints(8)
    body = """
        %sum = scf.for %i = %zero to %g step %one iter_args(%total = %zero) -> (i32) : i32 {
          %next = alu.add %total, %i : i32
          scf.yield %next : i32
        }
        %first = alu.eq %t, %zero : i1
        %result = scf.if %first -> (i32) {
          %negative = alu.neg %sum : i32
          scf.yield %negative : i32
        } else {
          scf.yield %sum : i32
        }
        kernel.store %a[%g], %result
    """
    threads(body, out)
    assert out.tolist() == [0, 0, 1, 3, -6, 10, 15, 21]


def test_a_while_loop_runs_until_each_thread_is_done():
    out = ints(8)
    body = """
        scf.while () : () -> () {
          %x = kernel.load %a[%g] : i32
          %more = alu.lt %x, %t : i1
          scf.condition(%more)
        } do {
          kernel.store %a[%g], %one combine=add
          scf.yield
        }
    """
    threads(body, out)
    assert out.tolist() == [0, 1, 2, 3] * 2


def test_vectors_and_shuffles():
    data = np.arange(16, dtype=np.int32)
    body = """
        %p = kernel.index %g -> (%g * 2) : i32
        %v = kernel.load %a[%p] : vector<2xi32>
        %x = kernel.extract %v lane=1 : i32
        %y = kernel.shuffle %x mask=2 : i32
        %w = kernel.pack %y, %one : vector<2xi32>
        %ones = kernel.broadcast %one : vector<2xi32>
        %u = alu.sub %w, %ones : vector<2xi32>
        kernel.store %a[%p], %u
    """
    threads(body, data)
    assert data.tolist() == [4, 0, 6, 0, 0, 0, 2, 0, 12, 0, 14, 0, 8, 0, 10, 0]


EXCHANGE = """
    kernel.store %s[%t], %g
    {}
    %other = kernel.index %t -> (3 - %t) : i32
    %x = kernel.load %s[%other] : i32
    kernel.store %a[%g], %x
"""


@pytest.mark.parametrize(("barrier", "races"), [("kernel.barrier", True), ("", False)])
def test_threads_exchange_values_through_shared_memory(barrier, races):
    out = ints(8)
    threads(EXCHANGE.format(barrier), out, checks=Checks(races=races))
    assert out.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_atomics_do_not_race_with_each_other():
    out = ints(1)
    threads("kernel.store %a[%zero], %g combine=add", out)
    assert out[0] == 28


FAULTS = {
    "out of bounds: thread 3 of block 1 reads element 8 of argument 0, which has 8": """
        %x = kernel.load %a[%g + 1] : i32
    """,
    "out of bounds: thread 0 of block 0 writes element -1 ": """
        %p = alu.sub %g, %one : i32
        kernel.store %a[%p], %g
    """,
    "out of bounds: thread 3 of block 0 writes element 4 of shared memref<4xi32>": """
        kernel.store %s[%t + 1], %g
    """,
    "misaligned vector: thread 1 of block 0 takes 2 lanes at element 1 ": """
        %v = kernel.load %a[%t] : vector<2xi32>
    """,
    "unwritten memory: thread 0 of block 1 reads element 0 of shared": """
        %first = alu.eq %block, %zero : i1
        kernel.store %s[%t], %g if %first
        %x = kernel.load %s[%t] : i32
    """,
    "divergent barrier: thread 1 of block 0 does not reach it": """
        %first = alu.eq %t, %zero : i1
        scf.if %first {
          kernel.barrier
        }
    """,
    "divergent shuffle: thread 0 of block 0 has no partner": """
        %x = kernel.shuffle %t mask=4 : i32
    """,
    r"race: thread 0 of block 0 reads .* which thread 3 of block 0 writes by `kernel.store %s\[": (
        EXCHANGE.format("")
    ),
    "race: thread 0 of block 0 writes element 0 of shared .* which thread 3 of block 0 reads": (
        EXCHANGE.format("kernel.barrier") + "kernel.store %s[%t], %one"
    ),
    "race: thread 1 of block 0 writes element 0 .* which thread 0 of block 0 writes": """
        kernel.store %a[%block], %t
    """,
    "race: thread 0 of block 0 reads element 7 of argument 0, which thread 3 of block 1 writes": """
        kernel.store %a[%g], %g
        kernel.barrier
        %other = kernel.index %g -> (7 - %g) : i32
        %x = kernel.load %a[%other] : i32
    """,
    "race: .* reads element 0 of argument 0, which .* combines into": """
        kernel.store %a[%zero], %g combine=add
        %x = kernel.load %a[%zero] : i32
    """,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults(message):
    with pytest.raises(
        KernelFault, match=rf"(?s)^<string>:\d+:\d+: kernel\.\w+: {message}.* in @k"
    ):
        threads(FAULTS[message], ints(8))


def test_blocks_race_across_batches(monkeypatch):
    monkeypatch.setattr(kernels, "BATCH_ELEMENTS", 1)
    with pytest.raises(KernelFault, match=r"block 1 writes .* block 0 writes"):
        threads("kernel.store %a[%t], %g", ints(4))


def test_a_written_buffer_may_not_overlap_another():
    memory = ints(12)
    with pytest.raises(KernelFault, match="argument 1 of @k is written, but overlaps"):
        threads("kernel.store %b[%g], %g", memory[:8], memory[4:])


steps = st.tuples(
    st.sampled_from([Access.READ, Access.READ, Access.ATOMIC, Access.WRITE]),
    st.lists(
        st.tuples(st.sampled_from([1, 1, 1, 0, 2]), st.integers(0, 2)), min_size=1, max_size=2
    ),
    st.sets(st.integers(0, 2)),
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(steps, max_size=6))
def test_two_witnesses_find_what_comparing_all_pairs_does(trace):
    events = Events(3, 3, 1)
    history, past, epochs = History(1, events), [], np.zeros(3, np.int64)
    for access, makers, barriers in trace:
        past += [(access, block, epochs[block], thread) for block, thread in makers]
        expected = any(
            (x[0] is not y[0] or x[0] is Access.WRITE)
            and (x[1] != y[1] or (x[2] == y[2] and x[3] != y[3]))
            for x, y in itertools.combinations(past, 2)
        )
        blocks, lanes = np.array(makers).T
        made = events.pack(blocks, epochs[blocks], lanes, 0)
        assert (history.record(access, np.zeros_like(made), made) is not None) == expected
        if expected:
            return
        epochs[list(barriers)] += 1


BOX = """
    %tile = kernel.shared swizzled=true : memref<64xi32>
    %signals = kernel.shared : memref<1xui64>
    %four = alu.constant 4 : i32
    kernel.arm %signals boxes={boxes}
    kernel.copy_box %tile, %zero, %a, %four, %signals, %zero, %block, %{column} \
        extents=[2, 7] stride=8 height=2
    {barrier}
    {wait}
    %at = kernel.index %t -> (floordiv(%t, 2) * 32 + mod(%t, 2) * 3) : i32
    %x = kernel.load %tile[%at] : i32
    kernel.store %b[%g], %x
"""


def box(boxes=1, column="four", barrier=True, wait=True):
    """The corners of a box that starts in each block's own row, and crosses the matrix's edges."""
    barrier, wait = "kernel.barrier" * barrier, "kernel.await_boxes %signals, %zero, %zero" * wait
    body = BOX.format(boxes=boxes, column=column, barrier=barrier, wait=wait)
    threads(body, np.arange(20, dtype=np.int32), corners := ints(8))
    return corners.tolist()


def test_a_box_has_zeros_past_the_edges_and_nothing_before_it_is_awaited():
    assert box() == [8, 0, 16, 0, 16, 0, 0, 0]
    assert box(wait=False) == [-1] * 8


@pytest.mark.parametrize(
    ("mistake", "message"),
    [({"boxes": 2}, "do not end"), ({"column": "one"}, "misaligned"), ({"barrier": False}, "race")],
)
def test_the_faults_of_a_bulk_copy(mistake, message):
    with pytest.raises(KernelFault, match=message):
        box(**mistake)


def test_a_shared_buffer_is_lost_once_one_of_another_phase_is_written():
    body = """
        %first = kernel.shared phase=1 : memref<4xi32>
        %second = kernel.shared phase={phase} : memref<4xi32>
        kernel.store %first[%t], %t
        kernel.barrier
        kernel.store %second[%t], %one
        %x = kernel.load %first[%t] : i32
        kernel.store %a[%g], %x
    """
    threads(body.format(phase=1), a := ints(8))
    assert a.tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(KernelFault, match="another phase"):
        threads(body.format(phase=2), a)
