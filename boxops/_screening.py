"""What a backend's `screen` looks for in the class scores of a head."""

import math
from typing import NamedTuple

PROBABILITY_SLACK = 0.05  # quantised probabilities can lie a step outside [0, 1]


class Screen(NamedTuple):
    """A row passes if its best score, combined with a further column, is above `floor`.

    Stored values v stand for (v - zero) * scale. That column is an objectness, which multiplies
    the score, or with `subtracts` the logit of the background.
    """

    floor: float  # NaN lets every row pass
    low: float = -math.inf  # a score outside [low, high] is bad input, as is NaN
    high: float = math.inf
    zero: float = 0.0
    scale: float = 1.0
    subtracts: bool = False


EVERY_ROW = Screen(math.nan)
