"""Numbers as IR text. The text is exact, and tells apart all that `==` confuses (0.0 and -0.0)."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.params import Param
from stepwell.dialects.types import F32, DType, category, real_dtype


def spell(number: Any, dtype: DType) -> str:
    """The shortest text for `number` rounded to `dtype`. Integers wrap."""
    match category(dtype):
        case "b":
            return "true" if number else "false"
        case "i" | "u":
            low = -1 << 8 * dtype.itemsize - 1 if dtype.kind == "i" else 0
            return str((int(number) - low) % (1 << 8 * dtype.itemsize) + low)
        case "c":
            number, part = complex(number), real_dtype(dtype)
            return f"({spell(number.real, part)}, {spell(number.imag, part)})"
    with np.errstate(over="ignore"):
        rounded = dtype.type(float(number))
    if math.isnan(rounded):
        return "-nan" if np.signbit(rounded) else "nan"
    text = str(rounded) if dtype == F32 else repr(float(rounded))
    return text.replace("e", ".0e") if "." not in text else text


@lru_cache(maxsize=4096)
def read(text: str, dtype: DType) -> Any:
    """The NumPy scalar that `spell` wrote as `text`."""
    try:
        match category(dtype):
            case "b":
                return np.bool_({"true": True, "false": False}[text])
            case "i" | "u":
                return dtype.type(int(text))
            case "c":
                real, imaginary = text.strip("()").split(",")
                return dtype.type(complex(float(real), float(imaginary)))
        with np.errstate(over="ignore"):
            return dtype.type(float(text))
    except (KeyError, ValueError, OverflowError):
        raise VerifyException(f"(C1) {text} is not a value of type {dtype}") from None


@irdl_attr_definition
class Literal(Param[str]):
    name = "alu.literal"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> str:
        def parse_real() -> str:
            sign = parser.parse_optional_punctuation("-") or ""
            word = parser.parse_optional_keyword_in(("true", "false", "inf", "nan"))
            number = word or repr(parser.parse_number())
            return sign + (number if word or "." in number else number.replace("e", ".0e"))

        parts = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_real)
        return parse_real() if parts is None else f"({', '.join(parts)})"

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(self.data)
