"""The steps of the built-in heads, for a family of the user's own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Generic, Unpack

from boxops._dispatch import Route, Signature, checks, selection, shape_error, specs
from boxops._dispatch.annotations import Array, ArrayLike, ArrayT
from boxops._dispatch.wrappers import unwrap
from boxops.detections import EXTRAS, KEYPOINTS

from . import outputs
from .options import Options, Settings
from .outputs import Output, RawOutput, Result
from .pipeline import Passing
from .scores import Activation, Scoring

_LIBRARY = replace(specs.OUTPUT, optional=True)  # later steps must be in the library of the scores
_SELECT = outputs.signature("select", "scores", optional=("objectness",))
_TAKE = Signature("select", {"scores": _LIBRARY, "output": specs.OUTPUT})
_FINISH = [  # for upright boxes, and for rotated ones
    Signature(
        "select",
        {
            "scores": _LIBRARY,
            "boxes": boxes,
            "keypoints": replace(KEYPOINTS, optional=True),
            "extras": replace(EXTRAS, optional=True),
        },
    )
    for boxes in (specs.BOX_LIST, specs.BOX_LIST.with_width(5))
]


class Candidates(Generic[ArrayT]):
    """The rows of a head that passed the threshold, as `select` gives them.

    For a batch, the candidates of all images are in one list.
    """

    def __init__(self, found: Passing, scores: Any) -> None:
        self._found = found
        self._no_scores = scores[..., :0] if hasattr(scores, "dtype") else None

    def __len__(self) -> int:
        return len(self._found.rows)

    @selection
    def take(self, output: RawOutput[ArrayT]) -> ArrayT:
        """Each candidate's row of an output, such as its offsets or its anchor.

        Args:
            output: `(N, E)` or `(B, N, E)`. Without a batch axis it serves all images.

        Returns:
            `(K, E)` floats.

        Example:
            >>> from boxops import heads
            >>> heads.select([[0.1], [0.9]]).take([[1.0, 2], [3, 4]]).tolist()
            [[3.0, 4.0]]
        """

        def take(route: Route, _: Any, read: Output) -> Array:
            return self._found.take(read, shared=not read.batched)

        return outputs.run(_TAKE, take, outputs.as_floats(self._no_scores), output)

    @selection
    def finish(
        self,
        boxes: ArrayLike[ArrayT],
        *,
        keypoints: ArrayLike[ArrayT] | None = None,
        extras: ArrayLike[ArrayT] | None = None,
        normalized: bool = False,
        merge: bool = False,
        rotated: bool = False,
    ) -> Result[ArrayT]:
        """Suppress the candidates, and map them back to the image.

        Args:
            boxes: The candidates' decoded xyxy boxes `(K, 4)`.
            keypoints: Their `(K, P, 2)` or `(K, P, 3)`, in the units of the boxes.
            extras: Their `(K, ...)`, to be carried along unchanged.
            normalized: Whether the units are fractions of the input, rather than its pixels.
            merge: Average overlapping boxes and keypoints, as `weighted_nms` does.
            rotated: Whether the boxes are cxcywhr `(K, 5)` instead.

        Returns:
            `Detections`, or a list of them for a batch.

        Example:
            >>> from boxops import heads
            >>> heads.select([[0.1], [0.9]]).finish([[0, 0, 4, 4]])
            Detections: 1
              label 0   score 0.900  box (0, 0, 4, 4)
        """
        if merge and rotated:
            raise ValueError("merge averages corners, so it does not take rotated boxes")
        signature, found = _FINISH[bool(rotated)], self._found

        def suppress(route: Route, _: Any, boxes: Array, keypoints: Array, extras: Array) -> Any:
            checks.same_length(signature.names, [found.rows, boxes, keypoints, extras])
            if keypoints is not None and keypoints.shape[2] not in (2, 3):
                raise shape_error("keypoints", KEYPOINTS.expected, keypoints.shape)
            return found.finish(boxes, keypoints, extras, normalized, merge=merge)

        return signature.run(suppress, self._no_scores, boxes, keypoints, extras)


@selection
def select(
    scores: RawOutput[ArrayT],
    *,
    objectness: RawOutput[ArrayT] | None = None,
    activation: Activation = None,
    background: int | None = None,
    **options: Unpack[Options],
) -> Candidates[ArrayT]:
    """The first step of a head of your own: find the rows whose score passes.

    Args:
        scores: `(N, C)` or `(B, N, C)`. Any view will do, such as a slice or a transpose; on
            the CPU it is read in place.
        objectness: `(N,)` or `(B, N)`, a factor of every class's score.
        activation: None for probabilities, "sigmoid" (for `objectness` too) or "softmax".
        background: The column that is no class: 0, -1 or None.
        **options: The keywords of `Options`.

    Returns:
        `Candidates`. Decode the rows that their `take` gives, and hand the boxes to `finish`.

    Example:
        >>> from boxops import heads
        >>> len(heads.select([[0.1, 0.2], [0.1, 0.9]]))
        1
    """
    settings, scoring = Settings("select", **options), Scoring(activation, background)

    def candidates(route: Route, table: Output, factors: Output | None) -> Candidates[Any]:
        return Candidates(Passing(route, settings, scoring, table, factors), unwrap(scores))

    return outputs.run(_SELECT, candidates, scores, objectness)
