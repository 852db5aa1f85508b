"""The thread pool, which lives inside each module and meets at the start of the shared memory.

A launch publishes a *ticket*: the program's number beside the count of blocks that are left. Any
thread takes a block by lowering the count with a compare-and-swap, so a launch finishes even if no
worker turns up. `worker(program, scratch)` serves its own module's launches, and returns the
number on a ticket that belongs to another, so that its caller can enter that module instead.
"""

from __future__ import annotations

TICKET, TASK, FRAME, GRID, FINISHED, INTERRUPT = 0, 8, 12, 16, 64, 128
RESERVED_BYTES = 256

INTERRUPTED = f"(i32.atomic.load (i32.const {INTERRUPT}))"
"""While this word is set, loops end and blocks are skipped."""

_SPINS = 40_000
"""Long enough to bridge the gap between two calls; a longer spin hurts where cores are shared."""

FUNCTIONS = f"""\
  (func $take (param $ticket i64) (param $scratch i32)
    (if (i64.eq (local.get $ticket)
          (i64.atomic.rmw.cmpxchg (i32.const {TICKET})
            (local.get $ticket) (i64.sub (local.get $ticket) (i64.const 1))))
      (then
        (if (i32.eqz {INTERRUPTED}) (then
          (call_indirect (param i32 i32 i32)
            (i32.sub (i32.load (i32.const {GRID})) (i32.wrap_i64 (local.get $ticket)))
            (local.get $scratch) (i32.load (i32.const {FRAME})) (i32.load (i32.const {TASK})))))
        (drop (i32.atomic.rmw.add (i32.const {FINISHED}) (i32.const 1))))))
  (func $launch (param $task i32) (param $grid i32) (param $frame i32) (local $ticket i64)
    (i32.store (i32.const {TASK}) (local.get $task))
    (i32.store (i32.const {FRAME}) (local.get $frame))
    (i32.store (i32.const {GRID}) (local.get $grid))
    (i32.store (i32.const {FINISHED}) (i32.const 0))
    (i64.atomic.store (i32.const {TICKET})
      (i64.or (i64.shl (i64.load32_u (local.get $frame)) (i64.const 32))
        (i64.extend_i32_u (local.get $grid))))
    (drop (memory.atomic.notify (i32.const {TICKET}) (i32.sub (local.get $grid) (i32.const 1))))
    (loop (if (i32.wrap_i64 (local.tee $ticket (i64.atomic.load (i32.const {TICKET})))) (then
      (call $take (local.get $ticket) (i32.load offset=4 (local.get $frame)))
      (br 1))))
    (loop (br_if 0 (i32.ne (i32.atomic.load (i32.const {FINISHED})) (local.get $grid)))))
  (func (export "worker") (param $program i32) (param $scratch i32) (result i32)
    (local $ticket i64) (local $owner i32) (local $idle i32)
    (loop $serve
      (if (i32.wrap_i64 (local.tee $ticket (i64.atomic.load (i32.const {TICKET})))) (then
        (local.set $owner (i32.wrap_i64 (i64.shr_u (local.get $ticket) (i64.const 32))))
        (if (i32.ne (local.get $owner) (local.get $program)) (then (return (local.get $owner))))
        (call $take (local.get $ticket) (local.get $scratch))
        (local.set $idle (i32.const 0))
        (br $serve)))
      (br_if $serve
        (i32.lt_u (local.tee $idle (i32.add (local.get $idle) (i32.const 1))) (i32.const {_SPINS})))
      (drop (memory.atomic.wait32 (i32.const {TICKET}) (i32.const 0) (i64.const -1)))
      (local.set $idle (i32.const 0))
      (br $serve))
    (unreachable))"""
