"""The same operations on sixteen lanes, for kernels whose time goes into arithmetic.

Sixteen float32 fill a register of AVX-512. Other processors work through two or four registers.
"""

from .functions import broadcaster, numberer
from .lanes import WIDE
from .memory import Loads

SHIFT = WIDE.bit_length() - 1
ALL = (1 << WIDE) - 1  # the `bits` of a mask that is true in every lane

broadcast, lane_numbers = broadcaster(WIDE), numberer(WIDE)
_LOADS = Loads(WIDE)
load, load_part, load_spaced, gather = _LOADS.load, _LOADS.part, _LOADS.spaced, _LOADS.gather
load_boxes = _LOADS.boxes
