"""Stepwell's own errors. Those of tracing have the names and the bases of JAX's."""

__all__ = [
    "ConcretizationTypeError",
    "DeviceMismatchError",
    "NonConcreteBooleanIndexError",
    "TracerArrayConversionError",
    "TracerBoolConversionError",
    "TracerIntegerConversionError",
    "UnexpectedTracerError",
]


class ConcretizationTypeError(TypeError):
    """Python needed the elements of an array that has only a shape and a type so far."""


class TracerBoolConversionError(ConcretizationTypeError):
    """A traced array decided an `if`, a `while`, an `and` or an `or`."""


class TracerIntegerConversionError(ConcretizationTypeError):
    """A traced array stood for a size, an axis or an index into a Python sequence."""


class TracerArrayConversionError(ConcretizationTypeError):
    """A traced array was handed to NumPy."""


class NonConcreteBooleanIndexError(IndexError):
    """A traced mask was used as an index, so the result's shape would depend on its elements."""


class UnexpectedTracerError(TypeError):
    """A traced array outlived the trace that made it."""


class DeviceMismatchError(ArithmeticError):
    """Under `debug.compare_with`, two devices computed different results."""
