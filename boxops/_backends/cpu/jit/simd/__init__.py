"""Eight numbers at a time in Numba, or up to sixteen with the loads of `wide`.

LLVM vectorises a scalar loop only when it can prove that this is safe and guesses that it pays.
Box loops are short, interleaved and full of early exits, so they name their vectors outright.
`Lanes` values take Python's operators, and with `functions` as `xp` they run the shared formulas.
LLVM lowers them to whatever the processor has.
"""

from .functions import (
    as_doubles,
    bits,
    broadcast,
    cast,
    count_bits,
    float_bits,
    highest_bit,
    lane_numbers,
    largest,
    lowest_bit,
    maximum,
    minimum,
    multiply,
    rough_log2,
    rounded,
    smallest,
    sqrt,
    total,
    where,
)
from .interrupts import check_interrupt
from .lanes import LANES
from .memory import (
    copy_box,
    gather,
    item,
    load,
    load_boxes,
    load_part,
    load_points,
    load_spaced,
    nonzero_bits,
    prefetch,
    set_item,
    stack_array,
    store,
    store_rows,
    store_spaced,
)
