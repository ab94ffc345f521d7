"""Eight numbers at a time in Numba.

LLVM vectorises a scalar loop only when it can prove that this is safe and guesses that it pays.
Box loops are short, interleaved and full of early exits, so they name their vectors outright.
`Lanes` values take Python's operators, and with `functions` as `xp` they run the shared formulas.
LLVM lowers them to whatever the processor has.
"""

from .functions import (
    bits,
    broadcast,
    cast,
    count_bits,
    float_bits,
    lane_numbers,
    largest,
    lowest_bit,
    maximum,
    minimum,
    multiply,
    smallest,
    sqrt,
    where,
)
from .lanes import LANES
from .memory import (
    item,
    load,
    load_boxes,
    load_part,
    set_item,
    stack_array,
    store,
    store_rows,
    store_spaced,
)

__all__ = [
    "LANES",
    "bits",
    "broadcast",
    "cast",
    "count_bits",
    "float_bits",
    "item",
    "lane_numbers",
    "largest",
    "load",
    "load_boxes",
    "load_part",
    "lowest_bit",
    "maximum",
    "minimum",
    "multiply",
    "set_item",
    "smallest",
    "sqrt",
    "stack_array",
    "store",
    "store_rows",
    "store_spaced",
    "where",
]
