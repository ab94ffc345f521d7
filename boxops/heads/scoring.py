"""From a head's class scores to the rows and classes that pass the threshold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from boxops._backends.protocol import PROBABILITY_SLACK, Screen
from boxops._dispatch import Route, checks, host_copy
from boxops._dispatch.annotations import Array
from boxops._dispatch.dtypes import plain
from boxops._formulas.activations import sigmoid, softmax

from .options import Settings
from .outputs import Output

ACTIVATIONS = None, "sigmoid", "softmax"
MARGIN = 1e-3  # a screen in logit space errs on the side of passing; the exact test follows


class Scoring(NamedTuple):
    scores: Output
    objectness: Output | None = None  # a probability, or a logit if the activation is "sigmoid"
    activation: str | None = None
    background: int | None = None
    bounded: bool = True  # whether scores without an activation must be probabilities
    hint: str = 'if they are logits, pass activation="sigmoid" or "softmax"'


class Passing(NamedTuple):
    """Candidates, image after image. `images` is None if there is only one."""

    counts: list[int]
    images: Array | None
    rows: Array
    labels: Array
    scores: Array

    def gather(self, xp: Any, output: Output) -> Array:
        """The output's row of each candidate. An output with no batch axis serves all images."""
        if self.images is None or not output.batched:
            return output.meaning(xp, output.values[0][self.rows])
        return output.meaning(xp, output.values[self.images, self.rows])

    def subset(self, xp: Any, places: Array) -> Passing:
        images = None if self.images is None else self.images[places]
        if images is None:
            counts = [len(places)] * len(self.counts)
        else:
            counts = xp.bincount(images, minlength=len(self.counts)).tolist()
        return Passing(counts, images, self.rows[places], self.labels[places], self.scores[places])


def passing(route: Route, scoring: Scoring, settings: Settings) -> Passing:
    scores, objectness, activation, background = scoring[:4]
    xp, floor = route.xp, settings.floor
    if objectness and objectness.values.dtype != scores.values.dtype:
        scores, objectness = _without_halves(xp, scores), _without_halves(xp, objectness)
    classes, others = _class_columns(scores, background)
    # Whether the screen's product is the score itself, with nothing left to compute.
    final = activation is None and (objectness is None or _stored_alike(scores, objectness))
    if activation is None:
        reach = (
            (-PROBABILITY_SLACK, 1 + PROBABILITY_SLACK)
            if scoring.bounded
            else (-math.inf, math.inf)
        )
        further = objectness.values if objectness and final else None
        rule = Screen(
            floor if final else floor / reach[1] - MARGIN, *reach, scores.zero, scores.scale
        )
    else:
        checks.choice("activation", activation, ACTIVATIONS)
        # A class is no likelier than it would be against the background alone.
        further = others if activation == "softmax" else None
        bounds_score = floor > 0 and (activation == "sigmoid" or further is not None)
        logit = math.log(floor / (1 - floor + MARGIN**2)) - MARGIN if bounds_score else math.nan
        rule = Screen(logit, -math.inf, math.inf, scores.zero, scores.scale, further is not None)
    screened = route.backend.screen(scores.values[:, :, classes], further, rule)
    if screened is None:
        _refuse(xp, scoring, rule)
    counts, rows, labels, values = screened
    found = Passing(list(counts), _image_numbers(xp, counts, rows), rows, labels, values)
    if not final or settings.multi_label:
        with np.errstate(over="ignore", invalid="ignore"):
            found = _exactly(xp, found, scoring, classes, settings)
    if settings.classes is not None:
        wanted = xp.asarray(settings.classes, dtype=xp.int64, device=rows.device)
        found = found.subset(xp, xp.nonzero(xp.isin(found.labels, wanted))[0])
    return found


def _class_columns(scores: Output, background: int | None) -> tuple[slice, Array | None]:
    """The columns of the classes, and the background's column."""
    width = scores.values.shape[2]
    if width < 1 + (background is not None):
        raise scores.error(
            "(N, classes) with at least one class"
            + " and the background" * (background is not None)
        )
    if background is None:
        return slice(None), None
    if background == 0:
        return slice(1, None), scores.values[:, :, :1]
    if background in (-1, width - 1):
        return slice(None, -1), scores.values[:, :, -1:]
    raise ValueError(
        f"background must be the first column (0), the last (-1) or None, got {background!r}"
    )


def _without_halves(xp: Any, output: Output) -> Output:
    is_half = output.values.dtype == xp.float16
    return output.viewed(plain(output.values, np.float32)) if is_half else output


def _stored_alike(one: Output, other: Output) -> bool:
    return (one.values.dtype, one.zero, one.scale) == (other.values.dtype, other.zero, other.scale)


def _image_numbers(xp: Any, counts: list[int], like: Array) -> Array | None:
    if len(counts) == 1:
        return None
    return xp.asarray(np.repeat(np.arange(len(counts)), counts), device=like.device)


def _exactly(
    xp: Any, found: Passing, scoring: Scoring, classes: slice, settings: Settings
) -> Passing:
    """Compute the scores of the screened rows, and apply the threshold to them."""
    scores, objectness, activation = scoring[:3]
    if activation == "softmax":
        table = softmax(xp, found.gather(xp, scores))[:, classes]
        if not settings.multi_label:
            table = table[xp.arange(len(table), device=table.device), found.labels][:, None]
    else:
        table = (
            found.gather(xp, scores)[:, classes] if settings.multi_label else found.scores[:, None]
        )
        table = sigmoid(xp, table) if activation else table
    if objectness is not None:
        factors = found.gather(xp, objectness)
        if activation != "sigmoid" and xp.any(xp.abs(factors - 0.5) > 0.5 + PROBABILITY_SLACK):
            _refuse(
                xp,
                scoring._replace(scores=objectness),
                Screen(0, -PROBABILITY_SLACK, 1 + PROBABILITY_SLACK),
            )
        table = table * (sigmoid(xp, factors) if activation == "sigmoid" else factors)
    places = xp.nonzero(~(xp.reshape(table, (-1,)) <= settings.floor))[0]  # NaN is named later
    width = table.shape[1]
    found = found.subset(xp, places // width)
    labels = places % width if settings.multi_label else found.labels
    return found._replace(labels=labels, scores=xp.reshape(table, (-1,))[places])


def _refuse(xp: Any, scoring: Scoring, rule: Screen) -> NoReturn:
    for output in filter(None, (scoring.objectness, scoring.scores)):
        values = host_copy(output.name, output.meaning(xp, output.values))
        for bad, problem in (
            (np.isnan(values), "a NaN score cannot be ranked"),
            (
                (values < rule.low) | (values > rule.high),
                f"scores must be probabilities; {scoring.hint}",
            ),
        ):
            if bad.any():
                image, row, column = np.argwhere(bad)[0]
                value = values[image, row, column]
                place = f"row {row} of image {image}" if output.batched else f"row {row}"
                raise ValueError(f"{output.name} has the score {value:g} in {place}: {problem}")
    raise ValueError(f"{scoring.scores.name} has scores at the edge of [0, 1]: {scoring.hint}")
