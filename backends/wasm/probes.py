"""Finding out which of its allowed meanings an engine gives to a relaxed instruction.

The specification fixes an engine's choice for as long as a program runs, so one answer holds for
every later use.
"""

from __future__ import annotations

from stepwell.backends.wasm import spelling
from stepwell.dialects.types import I32, scalar

_PRODUCT = spelling.on_words(spelling.MULTIPLY_QUADS, scalar(I32)).format(
    "(i32.const 0xffffffff)", "(i32.const 0x80808080)", "(i32.const 0)"
)

QUADS = f"""(module (func (export "test") (result i32)
  (i32.eq {_PRODUCT} (i32.const {4 * 255 * -128}))))"""
"""A module whose `test` is 1 if the relaxed dot product is `kernel.multiply_quads`.

That is so with x86's VNNI. Without it, x86 saturates each two products to 16 bits, and ARM takes
both sides as signed. These operands give each of the three another sum.
"""
