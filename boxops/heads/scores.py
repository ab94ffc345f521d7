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

from .options import Settings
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


def find(
    route: Route,
    settings: Settings,
    scoring: Scoring,
    scores: Output,
    objectness: Output | None,
    labels: Output | None,
) -> tuple[Array, ...]:
    """The images (None if there is one), rows, labels and scores that pass, in order.

    With `labels`, a column of each row's class, `scores` is one column too.
    """
    xp, activation = route.xp, scoring.activation
    if objectness and objectness.values.dtype != scores.values.dtype:
        scores, objectness = _without_halves(xp, scores), _without_halves(xp, objectness)
    if activation is None and (scores.scale != 1 or (objectness and objectness.scale != 1)):
        _refuse_coarse_steps(scores, objectness)
    classes, background = _class_columns(scores, scoring.background)
    # Whether the first pass gives the scores themselves, with nothing left to compute.
    is_final = (
        activation is None
        and not scoring.square_root
        and (not objectness or _stored_alike(scores, objectness))
    )
    screened = objectness if objectness and scoring.by_objectness else classes
    extra = objectness if is_final else background if activation == "softmax" else None
    rule = _screen(
        settings.score_threshold,
        scoring,
        is_final,
        extra is not None,
        screened.zero,
        screened.scale,
    )
    result = route.backend.screen(screened.values, extra and extra.values, rule)
    if result is None:
        _refuse(scoring, rule, objectness, scores)
    counts, rows, best, values = result
    images = (
        None
        if len(counts) == 1
        else xp.asarray(np.repeat(np.arange(len(counts)), counts), device=rows.device)
    )
    found = images, rows, best, values
    if labels:
        found = (
            images,
            rows,
            xp.astype(xp.round(_take(route, labels, found)[:, 0]), xp.int64),
            values,
        )
    elif not is_final or settings.multi_label:
        with np.errstate(over="ignore", invalid="ignore"):
            found = _exact_scores(route, settings, scoring, scores, objectness, found)
    if settings.class_thresholds is not None:
        count = None if labels else classes.values.shape[2]
        found = _above_class_thresholds(xp, settings.class_thresholds, count, found)
    if settings.classes is not None:
        wanted = xp.asarray(settings.classes, dtype=xp.int64, device=rows.device)
        found = subset(found, xp.nonzero(xp.isin(found[2], wanted))[0])
    return found


def subset(found: tuple[Array, ...], places: Array) -> tuple[Array, ...]:
    return tuple([None if each is None else each[places] for each in found])


def _take(route: Route, output: Output, found: tuple[Array, ...]) -> Array:
    return route.backend.take_rows(output.values, found[0], found[1], output.zero, output.scale)


@functools.lru_cache(64)
def _screen(
    threshold: float, scoring: Scoring, is_final: bool, has_extra: bool, zero: float, scale: float
) -> Screen:
    """The threshold, moved to where the stored numbers are."""
    activation = checks.choice("activation", scoring.activation, (None, "sigmoid", "softmax"))
    if scoring.square_root and threshold > 0:
        threshold **= 2
    if activation is None:
        low, high = _PROBABILITIES if scoring.bounded else (-math.inf, math.inf)
        return Screen(threshold if is_final else threshold / high - MARGIN, low, high, zero, scale)
    # Under softmax, a class is no likelier than it would be against the background alone.
    has_bound = threshold > 0 and (activation == "sigmoid" or has_extra)
    logit = math.log(threshold / (1 - threshold + MARGIN**2)) - MARGIN if has_bound else math.nan
    return Screen(logit, -math.inf, math.inf, zero, scale, subtracts=has_extra)


def _class_columns(scores: Output, background: int | None) -> tuple[Output, Output | None]:
    width = scores.values.shape[2]
    if width < 1 + (background is not None):
        raise scores.error(
            "(N, classes) with at least one class"
            + " and the background" * (background is not None)
        )
    if background is None:
        return scores, None
    if background == 0:
        return scores.columns(1), scores.columns(0, 1)
    if background in (-1, width - 1):
        return scores.columns(0, -1), scores.columns(-1)
    raise ValueError(
        f"background must be the first column (0), the last (-1) or None, got {background!r}"
    )


def _without_halves(xp: Any, output: Output) -> Output:
    is_half = output.values.dtype == xp.float16
    return output.viewed(plain(output.values, np.float32)) if is_half else output


def _stored_alike(one: Output, other: Output) -> bool:
    return (one.values.dtype, one.zero, one.scale) == (other.values.dtype, other.zero, other.scale)


def _exact_scores(
    route: Route,
    settings: Settings,
    scoring: Scoring,
    scores: Output,
    objectness: Output | None,
    found: tuple[Array, ...],
) -> tuple[Array, ...]:
    """Compute the scores of the rows that the first pass left, and apply the threshold to them."""
    xp, activation, (images, rows, labels, best) = route.xp, scoring.activation, found
    if settings.multi_label or activation == "softmax" or scoring.by_objectness:
        table = _take(route, scores, found)
        table = softmax(xp, table) if activation == "softmax" else table
        if scoring.background is not None:
            table = table[:, 1:] if scoring.background == 0 else table[:, :-1]
        if not settings.multi_label:
            labels = xp.argmax(table, axis=1) if scoring.by_objectness else labels
            table = table[xp.arange(len(table), device=table.device), labels][:, None]
    else:
        table = best[:, None]
    if activation == "sigmoid":
        table = sigmoid(xp, table)
    if objectness:
        factors = _take(route, objectness, found)
        if activation != "sigmoid" and xp.any(xp.abs(factors - 0.5) > 0.5 + PROBABILITY_SLACK):
            _refuse(scoring, Screen(0, *_PROBABILITIES), objectness)
        table = table * (sigmoid(xp, factors) if activation == "sigmoid" else factors)
    if scoring.square_root:
        table = xp.sqrt(xp.where(table < 0, 0, table))
    flat, width = xp.reshape(table, (-1,)), table.shape[1]
    places = xp.nonzero(~(flat <= settings.score_threshold))[0]  # NaN is named later
    images, rows, labels = subset((images, rows, labels), places if width == 1 else places // width)
    return images, rows, places % width if settings.multi_label else labels, flat[places]


def _above_class_thresholds(
    xp: Any, thresholds: list[float], count: int | None, found: tuple[Array, ...]
) -> tuple[Array, ...]:
    _, _, labels, scores = found
    needed = count or (int(xp.max(labels)) + 1 if len(labels) else 0)
    if len(thresholds) < needed or len(thresholds) > (count or math.inf):
        raise ValueError(
            f"score_threshold must be one number, or one for each of {needed} classes, "
            f"got {len(thresholds)}"
        )
    own = xp.asarray(thresholds, dtype=scores.dtype, device=scores.device)[labels]
    return subset(found, xp.nonzero(~(scores <= own))[0])


def _refuse_coarse_steps(*outputs: Output | None) -> None:
    for output in outputs:
        if output and COARSEST_STEP < output.scale != 1:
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
