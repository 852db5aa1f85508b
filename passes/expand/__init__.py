"""What a target lacks or gets wrong, written once in `alu` ops."""

from stepwell.passes.expand.maths import ExpandMaths, legal
from stepwell.passes.expand.narrow import ExpandTypes

__all__ = ["ExpandMaths", "ExpandTypes", "legal"]
