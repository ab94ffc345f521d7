"""Activations, on whole arrays of the library `xp`."""

from typing import Any


def sigmoid(xp: Any, logits: Any) -> Any:
    return 1 / (1 + xp.exp(-logits))


def softmax(xp: Any, logits: Any) -> Any:
    limit = float(xp.finfo(logits.dtype).max) / 2  # infinite logits then saturate, and give no NaN
    logits = xp.where(logits > limit, limit, xp.where(logits < -limit, -limit, logits))
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def distribution_mean(xp: Any, logits: Any) -> Any:
    """From (..., 4 * bins) to the mean bin of each of the four distributions."""
    bins = int(logits.shape[-1]) // 4
    shares = softmax(xp, xp.reshape(logits, (*logits.shape[:-1], 4, bins)))
    steps = xp.arange(bins, dtype=logits.dtype, device=getattr(logits, "device", None))
    return xp.sum(shares * steps, axis=-1)
