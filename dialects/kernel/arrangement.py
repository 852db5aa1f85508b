"""How a module wants the constants that its host gives it to lie in memory."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.irdl import irdl_attr_definition

from stepwell.dialects.params import Param


@dataclass(frozen=True)
class Arrangement:
    """Functions take a constant as an array of `shape`, which steps through it by `strides`.

    The array may reach past the constant's edges, and no result depends on what it has there.
    """

    constant: int
    """Its number, as in the `constants` attribute of the functions."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@irdl_attr_definition
class Arrangements(Param[tuple[Arrangement, ...]]):
    name = "kernel.arrangements"
    HOLDS = tuple[Arrangement, ...]
