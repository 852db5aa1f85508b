"""Trading arithmetic for memory in reverse mode."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from enum import Enum
from typing import Any

from stepwell.dialects import tensor
from stepwell.dialects.builder import emit_all
from stepwell.frontend.dispatch import bind_all
from stepwell.frontend.tracing import function_name, trace
from stepwell.frontend.transforms import staging
from stepwell.frontend.transforms.derivatives import Function


class checkpoint_policies(Enum):
    """What a checkpoint keeps besides its arguments. Loops and branches inside keep nothing."""

    nothing_saveable = "nothing"
    dots_with_no_batch_dims_saveable = checkpoint_dots_with_no_batch_dims = "unbatched_dots"
    dots_saveable = checkpoint_dots = "dots"
    everything_saveable = "everything"


def checkpoint(
    fun: Function,
    *,
    prevent_cse: bool = True,
    policy: checkpoint_policies | None = None,
    static_argnums: int | Sequence[int] = (),
) -> Function:
    """Makes reverse mode run `fun` again instead of keeping its intermediate values.

    Keeping the two runs apart costs nothing, so they are kept apart whatever `prevent_cse` says.
    The arguments reach `fun` as they were passed, so none needs naming in `static_argnums`.
    """
    staging.require_callable("checkpoint", fun)
    if not isinstance(policy, checkpoint_policies | None):
        raise TypeError(f"checkpoint: policy must be one of checkpoint_policies, got {policy!r}")
    saves = (policy or checkpoint_policies.nothing_saveable).value

    @functools.wraps(fun, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if saves == "everything" or not staging.is_differentiating():
            return fun(*args, **kwargs)
        traced = trace(lambda: fun(*args, **kwargs), [], name=function_name(fun))
        results = bind_all(
            lambda *xs: emit_all(tensor.CheckpointOp, xs, [traced.region], saves=saves),
            traced.captures,
            traced.weak,
        )
        return traced.result_tree.unflatten(results)

    return recomputed


remat = checkpoint
