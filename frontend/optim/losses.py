"""Losses. Each gives one number for an example or an element, and leaves the mean to its caller."""

from __future__ import annotations

from stepwell.frontend import nn
from stepwell.frontend import numpy as jnp
from stepwell.frontend.array import Array
from stepwell.frontend.dispatch import operation
from stepwell.frontend.promotion import Axes, ShapeError, as_axes, convert, require_category

# fmt: off
__all__ = [
    "l2_loss", "sigmoid_binary_cross_entropy", "softmax_cross_entropy",
    "softmax_cross_entropy_with_integer_labels", "squared_error",
]
# fmt: on


@operation
def squared_error(predictions: Array, targets: Array | None = None) -> Array:
    """`(predictions - targets) ** 2`. The shapes must be equal: broadcasting here is a bug."""
    require_category("squared_error", predictions, "f")
    if targets is not None and targets.shape != predictions.shape:
        raise ShapeError(f"squared_error: shapes {predictions.shape} and {targets.shape} differ")
    return jnp.square(predictions if targets is None else predictions - targets)


@operation
def l2_loss(predictions: Array, targets: Array | None = None) -> Array:
    """Half of `squared_error`."""
    return 0.5 * squared_error(predictions, targets)


@operation
def sigmoid_binary_cross_entropy(logits: Array, labels: Array) -> Array:
    """The cross entropy of `sigmoid(logits)` against the probabilities `labels`."""
    require_category("sigmoid_binary_cross_entropy", logits, "f")
    labels = convert(labels, logits.dtype)
    return labels * nn.softplus(-logits) + (1 - labels) * nn.softplus(logits)


@operation
def softmax_cross_entropy(
    logits: Array, labels: Array, axis: Axes = -1, where: Array | None = None
) -> Array:
    """The cross entropy of `softmax(logits)` against the distributions `labels`."""
    require_category("softmax_cross_entropy", logits, "f")
    return -(labels * nn.log_softmax(logits, axis, where)).sum(axis, where=where)


@operation
def softmax_cross_entropy_with_integer_labels(
    logits: Array, labels: Array, axis: Axes = -1, where: Array | None = None
) -> Array:
    """The cross entropy of `softmax(logits)` against class numbers. One out of range gives NaN.

    Several class axes count as one, in the order given.
    """
    name = "softmax_cross_entropy_with_integer_labels"
    require_category(f"{name}: the logits", logits, "f")
    require_category(f"{name}: the labels", labels, "iu")
    axes = as_axes(axis, logits.ndim)
    batch = tuple(size for along, size in enumerate(logits.shape) if along not in axes)
    if labels.shape != batch:
        raise ShapeError(f"{name}: logits {logits.shape} need labels {batch}, got {labels.shape}")

    def by_class(x: Array) -> Array:
        whole = jnp.broadcast_to(x, logits.shape)
        return jnp.moveaxis(whole, axes, range(-len(axes), 0)).reshape(*batch, -1)

    scores, kept = by_class(logits), None if where is None else by_class(where)
    classes, label = scores.shape[-1], labels.astype(int)[..., None]
    label = jnp.where(label < 0, label + classes, label)
    # Unlike a gather's, a selection's gradient is elementwise, and fuses with the softmax's.
    is_label = label == jnp.arange(classes)
    is_label = is_label if kept is None else is_label & kept
    loss = -jnp.sum(nn.log_softmax(scores, where=kept), -1, where=is_label)
    return jnp.where(((label >= 0) & (label < classes))[..., 0], loss, jnp.nan)
