"""The same operations on `WIDE` lanes, for kernels whose time goes into arithmetic.

Sixteen float32 fill a register of AVX-512. Elsewhere they are slower than eight.
"""

from ..numba_internals import has_feature
from .functions import broadcaster, numberer
from .lanes import LANES
from .memory import Loads

WIDE = 16 if has_feature("avx512f") else LANES
SHIFT = WIDE.bit_length() - 1
ALL = (1 << WIDE) - 1  # the `bits` of a mask that is true in every lane

broadcast, lane_numbers = broadcaster(WIDE), numberer(WIDE)
_LOADS = Loads(WIDE)
load, load_part, load_spaced, gather = _LOADS.load, _LOADS.part, _LOADS.spaced, _LOADS.gather
load_boxes = _LOADS.boxes
