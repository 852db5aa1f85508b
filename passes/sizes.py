"""Arithmetic on sizes."""

from __future__ import annotations


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, multiple: int) -> int:
    return ceil_div(x, multiple) * multiple


def power_above(x: int) -> int:
    """The least power of two that is at least `x`."""
    return 1 << max(x - 1, 0).bit_length()


def power_below(x: int) -> int:
    """The greatest power of two that is at most `x`, and at least 1."""
    return 1 << max(x, 1).bit_length() - 1


def even_share(count: int, most: int) -> int:
    """The size, at most `most`, of the fewest and most equal parts that cover `count`."""
    return ceil_div(count, ceil_div(count, max(most, 1)))
