"""Non-maximum suppression."""

from __future__ import annotations

import math

from stepwell.dialects.types import I32, I64
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.importers.onnx.values import (
    Rules,
    number,
)
from stepwell.frontend.transforms.control import while_loop
from stepwell.frontend.transforms.vmap import vmap


def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    overlap: Array | None = None,
    least_score: Array | None = None,
    *,
    center_point_box: int,
) -> Array:
    """Rows of (image, class, box). A class takes its best box, drops those like it, and so on."""
    first, second = jnp.split(boxes, 2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = jnp.minimum(first, second), jnp.maximum(first, second)
    limit = 0 if most is None else min(max(number(most), 0), scores.shape[-1])
    if not limit:
        return jnp.zeros((0, 3), I64)
    threshold = 0 if overlap is None else overlap.reshape(())

    def choose(low: Array, high: Array, score: Array) -> Array:
        areas = jnp.prod(high - low, -1)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            count, alive, chosen = state
            best = jnp.argmax(jnp.where(alive, score, -math.inf)).astype(I32)
            sides = jnp.minimum(high, high[best]) - jnp.maximum(low, low[best])
            common = jnp.prod(jnp.maximum(sides, 0), -1)
            alike = common / (areas + areas[best] - common) > threshold
            return count + 1, (alive & ~alike).at[best].set(False), chosen.at[count].set(best)

        alive = score > (-math.inf if least_score is None else least_score.reshape(()))
        start = jnp.zeros((), I32), alive, jnp.full(limit, -1, I32)
        chosen: Array = while_loop(lambda state: (state[0] < limit) & state[1].any(), step, start)[
            2
        ]
        return chosen

    chosen = vmap(vmap(choose, (None, None, 0)))(lows, highs, scores)
    image, kind, rank = jnp.nonzero(chosen >= 0)
    return jnp.stack([image, kind, chosen[image, kind, rank]], -1).astype(I64)


RULES: Rules = {"NonMaxSuppression": non_max_suppression}
