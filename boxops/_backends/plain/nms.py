"""Greedy NMS in few NumPy calls: a block of the best boxes decides itself, then thins the rest."""

from typing import Any

import numpy as np

from boxops._backends.array_api.selection import Shapes

BLOCK = 64  # a row of verdicts is then one 64-bit word
FEW_PAIRS = 2048  # which are measured faster than they are sifted
MOST_PAIRS = 2**18  # at a time, so that their flags stay in the cache


def survivors(shapes: Shapes, order: Any, classes: Any, threshold: float, max_output: int) -> Any:
    """The first `max_output` of the ranked candidates that nothing suppresses."""
    table, hulls = np.array(shapes.columns), np.array(shapes.hull)
    kept, found = [order[:0]], 0

    def beats(firsts: Any, seconds: Any) -> Any:
        one, other = table.take(firsts, axis=1), table.take(seconds, axis=1)
        beaten = shapes.measure(one, other) > threshold
        return beaten if classes is None else beaten & (classes[firsts] == classes[seconds])

    def spared(winners: Any, rest: Any) -> Any:
        if len(winners) * len(rest) <= FEW_PAIRS:
            return rest[~beats(winners[:, None], rest[None]).any(axis=0)]
        one, other = hulls.take(winners, axis=1)[..., None], hulls.take(rest, axis=1)
        near = one[0] <= other[2]
        near &= one[2] >= other[0]
        near &= one[1] <= other[3]
        near &= one[3] >= other[1]
        rows, columns = np.divmod(np.flatnonzero(near), len(rest))
        alive = np.ones(len(rest), bool)
        alive[columns[beats(winners[rows], rest[columns])]] = False
        return rest[alive]

    while len(order) and found < max_output:
        block, order = order[:BLOCK], order[BLOCK:]
        kept.append(winners := block[_unbeaten(beats(block[:, None], block[None]))])
        found += len(winners)
        if len(order) and found < max_output:
            step = MOST_PAIRS // len(winners)
            parts = [spared(winners, order[at : at + step]) for at in range(0, len(order), step)]
            order = np.concatenate(parts)
    return np.concatenate(kept)[:max_output]


def _unbeaten(beats: Any) -> list[int]:
    """The greedy choice, from a square table of which box would suppress which."""
    verdicts = np.zeros((len(beats), BLOCK), bool)
    verdicts[:, : len(beats)] = beats
    words = np.packbits(verdicts, bitorder="little").view("<u8").tolist()
    chosen, waiting = [], (1 << len(words)) - 1
    while waiting:
        lowest = waiting & -waiting
        chosen.append(place := lowest.bit_length() - 1)
        waiting &= ~(words[place] | lowest)
    return chosen
