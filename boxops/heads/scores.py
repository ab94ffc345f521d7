"""From a head's class scores to the rows and classes that pass the threshold."""

import functools
import math
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from boxops._backends.protocol import PROBABILITY_SLACK, Screen
from boxops._dispatch import Route, checks
from boxops._dispatch.annotations import Array
from boxops._dispatch.dtypes import plain
from boxops._formulas.activations import sigmoid, softmax

from .outputs import Output

Activation: TypeAlias = Literal["sigmoid", "softmax"] | None
MARGIN = 1e-3  # the first pass errs on the side of passing, and the exact test follows
COARSEST_STEP = 0.25  # of quantised probabilities; a scale of exactly 1 marks plain integers
_PROBABILITIES = -PROBABILITY_SLACK, 1 + PROBABILITY_SLACK


class Scoring(NamedTuple):
    """How a head's stored numbers become scores."""

    activation: str | None = None  # "sigmoid" applies to the objectness too
    background: int | None = None
    square_root: bool = False  # of the product of class score and objectness
    by_objectness: bool = False  # whether that, not the class, rules out most rows of logits
    bounded: bool = True  # whether scores without an activation must be probabilities
    hint: str = 'if they are logits, pass activation="sigmoid" or "softmax"'


def screen(
    route: Route, threshold: float, scoring: Scoring, scores: Output, objectness: Output | None
) -> tuple[tuple[Array, ...], bool]:
    """The first pass: images (None for one), rows, best classes and values that may pass.

    Each image's number of rows follows them. Also tells whether those values are the scores
    themselves, with nothing left to compute.
    """
    xp, activation = route.xp, scoring.activation
    is_final = activation is None and not scoring.square_root
    if objectness:
        if objectness.values.dtype != scores.values.dtype:
            scores, objectness = _without_halves(xp, scores), _without_halves(xp, objectness)
        is_final = is_final and _stored_alike(scores, objectness)
    if objectness and activation is None:
        _refuse_coarse_steps(objectness)
    (read, rest), extra = class_columns(scoring, scores), objectness if is_final else None
    if rest:
        extra = rest if activation == "softmax" else extra
    elif objectness and scoring.by_objectness:
        read = objectness
    rule = _rule(threshold, scoring, is_final, extra is not None, read.zero, read.scale)
    result = route.backend.screen(read.values, extra and extra.values, rule)
    if result is None:
        _refuse(scoring, rule, objectness, scores)
    counts, rows, best, values, *images = result  # only CUDA lists the images
    if len(counts) == 1:
        return (None, rows, best, values, counts), is_final
    listed = images[0] if images else np.repeat(np.arange(len(counts)), counts)
    return (listed, rows, best, values, counts), is_final


@functools.lru_cache(64)
def _rule(
    threshold: float, scoring: Scoring, is_final: bool, has_extra: bool, zero: float, scale: float
) -> Screen:
    """The threshold, moved to where the stored numbers are."""
    activation = scoring.activation
    if scoring.square_root and threshold > 0:
        threshold **= 2
    if activation is None:
        low, high = _PROBABILITIES if scoring.bounded else (-math.inf, math.inf)
        return Screen(threshold if is_final else threshold / high - MARGIN, low, high, zero, scale)
    # Under softmax, a class is no likelier than it would be against the background alone.
    has_bound = threshold > 0 and (activation == "sigmoid" or has_extra)
    logit = math.log(threshold / (1 - threshold + MARGIN**2)) - MARGIN if has_bound else math.nan
    return Screen(logit, -math.inf, math.inf, zero, scale, subtracts=has_extra)


def class_columns(scoring: Scoring, scores: Output) -> tuple[Output, Output | None]:
    """The columns of the classes, and that of the background."""
    background = scoring.background
    if scoring.activation is not None:
        checks.choice("activation", scoring.activation, (None, "sigmoid", "softmax"))
    elif scores.scale != 1:
        _refuse_coarse_steps(scores)
    if scores.values.shape[2] < 1 + (background is not None):
        also = " and the background" * (background is not None)
        raise scores.error(f"(N, classes) with at least one class{also}")
    if background is None:
        return scores, None
    if background == 0:
        return scores.columns(1), scores.columns(0, 1)
    if background in (-1, scores.values.shape[2] - 1):
        return scores.columns(0, -1), scores.columns(-1)
    raise ValueError(
        f"background must be the first column (0), the last (-1) or None, got {background!r}"
    )


def _without_halves(xp: Any, output: Output) -> Output:
    is_half = output.values.dtype == xp.float16
    return output.viewed(plain(output.values, np.float32)) if is_half else output


def _stored_alike(one: Output, other: Output) -> bool:
    return (one.values.dtype, one.zero, one.scale) == (other.values.dtype, other.zero, other.scale)


def exact_scores(
    xp: Any, scoring: Scoring, table: Array, labels: Array | None, factors: Array | None
) -> Array:
    """The scores `(K, C)` of rows of stored values, or `(K, 1)` of the classes in `labels`."""
    activation = scoring.activation
    table = softmax(xp, table) if activation == "softmax" else table
    if scoring.background is not None and table.shape[1] > 1:
        table = table[:, 1:] if scoring.background == 0 else table[:, :-1]
    if labels is not None and table.shape[1] > 1:
        table = table[xp.arange(table.shape[0], device=getattr(table, "device", None)), labels]
        table = table[:, None]
    if activation == "sigmoid":
        table, factors = sigmoid(xp, table), None if factors is None else sigmoid(xp, factors)
    if factors is not None:
        table = table * factors
    return xp.sqrt(xp.where(table < 0, 0, table)) if scoring.square_root else table


def check_factors(xp: Any, scoring: Scoring, factors: Array, outputs: list[Output]) -> None:
    if scoring.activation != "sigmoid" and xp.any(xp.abs(factors - 0.5) > 0.5 + PROBABILITY_SLACK):
        _refuse(scoring, Screen(0, *_PROBABILITIES), *outputs)


def _refuse_coarse_steps(output: Output) -> None:
    if COARSEST_STEP < output.scale != 1:
        raise ValueError(
            f"{output.name} is quantised with the scale {output.scale:g}, so it can hold no "
            "usable probability. Boxes in pixels probably share that scale with the scores: "
            "export the model with boxes in fractions, or with separate outputs"
        )


def _refuse(scoring: Scoring, rule: Screen, *outputs: Output | None) -> NoReturn:
    for output in filter(None, outputs):
        values = output.on_host()
        outside = (values < rule.low) | (values > rule.high)
        for bad, problem in (
            (np.isnan(values), "a NaN score cannot be ranked"),
            (outside, f"scores must be probabilities; {scoring.hint}"),
        ):
            if bad.any():
                image, row, column = np.argwhere(bad)[0]
                value = values[image, row, column]
                place = f"row {row} of image {image}" if output.batched else f"row {row}"
                raise ValueError(f"{output.name} has the score {value:g} in {place}: {problem}")
    raise ValueError(
        f"a score lay outside [0, 1], or the output changed during the call; {scoring.hint}"
    )
