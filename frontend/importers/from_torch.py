"""`from_torch`, which imports PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepwell.frontend.importers.pytorch.exported import Model


def from_torch(
    model: Any, example_args: Sequence[Any], example_kwargs: Mapping[str, Any] | None = None
) -> Model:
    """A `torch.nn.Module` as a function of arrays with the examples' shapes and types.

    It works under `jit`, `grad`, `vmap` and `web.export`. Its `state` has the weights, and
    `apply(state, *args)` takes others in their place.
    """
    from stepwell.frontend.importers.pytorch.exported import Model

    if not isinstance(example_args, tuple | list):
        raise TypeError("from_torch: the examples must be a tuple\n  hint: write `(x,)` for one")
    return Model(model, example_args, example_kwargs or {})
