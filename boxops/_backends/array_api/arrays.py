"""Geometry that is no formula of a box's coordinates, on whole arrays of the library `xp`."""

from typing import Any

from boxops._formulas.activations import softmax


def distribution_of(xp: Any, distances: Any, bins: int) -> Any:
    held = xp.clip(distances, 0, bins - 1)[..., None]
    lower = xp.floor(xp.where(held == bins - 1, held - 1, held))
    upper_share = held - lower
    steps = xp.arange(bins, dtype=held.dtype, device=getattr(held, "device", None)) - lower
    return xp.where(steps == 0, 1 - upper_share, xp.where(steps == 1, upper_share, lower - lower))


def mask_bounds(xp: Any, masks: Any) -> Any:
    (x1, x2), (y1, y2) = _ends(xp, xp.any(masks, axis=1)), _ends(xp, xp.any(masks, axis=2))
    return xp.astype(xp.stack([x1, y1, x2, y2], axis=1), xp.float32)


def _ends(xp: Any, lines: Any) -> tuple[Any, Any]:
    """The first and the last true place in each row, or 0 and 0."""
    flags = xp.astype(lines, xp.int8)
    if lines.shape[1] == 0:
        return (xp.sum(flags, axis=1),) * 2
    last = lines.shape[1] - 1 - xp.argmax(xp.flip(flags, axis=1), axis=1)
    return xp.argmax(flags, axis=1), xp.where(xp.any(lines, axis=1), last, 0)


def distribution_mean(xp: Any, logits: Any) -> Any:
    """From (..., 4 * bins) to the mean bin of each of the four distributions."""
    bins = int(logits.shape[-1]) // 4
    shares = softmax(xp, xp.reshape(logits, (*logits.shape[:-1], 4, bins)))
    steps = xp.arange(bins, dtype=logits.dtype, device=getattr(logits, "device", None))
    return xp.sum(shares * steps, axis=-1)
