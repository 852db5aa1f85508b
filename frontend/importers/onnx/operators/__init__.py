"""What each operator computes, as array code. A module holds one family, and lists it in `RULES`.

A rule takes the node's inputs by position, with None for an absent one, and the attributes that it
names, with their schema's defaults. It may also name `opset`, and `outputs` for their number.
A node is refused if it sets an attribute that its rule does not name, or to a value outside the
`Literal` that annotates it. Rules run under `enable_x64`.
"""

from stepwell.frontend.importers.onnx.operators import (
    control,
    detection,
    elementwise,
    indexing,
    normalisation,
    products,
    quantised,
    recurrent,
    reductions,
    resampling,
    sampling,
    sequences,
    shapes,
    signal,
    windows,
)
from stepwell.frontend.importers.onnx.values import Rules

NEWEST_OPSET = 29

RULES: Rules = {
    **control.RULES,
    **detection.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **normalisation.RULES,
    **products.RULES,
    **quantised.RULES,
    **recurrent.RULES,
    **reductions.RULES,
    **resampling.RULES,
    **sampling.RULES,
    **sequences.RULES,
    **shapes.RULES,
    **signal.RULES,
    **windows.RULES,
}

RANDOM = {"Bernoulli"}
"""Operators whose function bodies draw random numbers, for which a model has no key."""
