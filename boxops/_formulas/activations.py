"""Activations, on whole arrays of the library `xp`."""

from typing import Any


def sigmoid(xp: Any, logits: Any) -> Any:
    return 1 / (1 + xp.exp(-logits))


def softmax(xp: Any, logits: Any) -> Any:
    limit = float(xp.finfo(logits.dtype).max) / 2  # infinite logits then saturate, and give no NaN
    logits = xp.where(logits > limit, limit, xp.where(logits < -limit, -limit, logits))
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)
