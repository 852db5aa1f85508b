"""Exact rewrites of `tensor` programs: NaN, infinities and signed zeros survive all of them."""

from stepwell.passes.simplify.liveness import Dce
from stepwell.passes.simplify.sweep import Cse, Simplify

__all__ = ["Cse", "Dce", "Simplify"]
