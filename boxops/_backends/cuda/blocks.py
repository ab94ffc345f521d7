"""Device functions by which the threads of a block find their places in a packed list."""

from cupyx import jit
from numpy import int64, uint32

from .compiler import BLOCK, Flat, device_rawkernel
from .cupy_internals import count_bits


@device_rawkernel
def bit_of(index: int) -> uint32:
    """A set of indices is an array of words, with this bit in the word at `index >> 5`."""
    return uint32(1) << uint32(index & 31)


@device_rawkernel
def count_up_to(words: Flat, index: int) -> int64:
    """The members of a set that are at most `index`."""
    count = int64(count_bits(words[index >> 5] << uint32(31 - (index & 31))))
    for word in range(index >> 5):
        count += count_bits(words[word])
    return count


@device_rawkernel
def count_in_block(counts: bool) -> tuple[int64, int64]:
    """How many threads before this one count, and how many of all. The whole block must call it."""
    words, thread = jit.shared_memory(uint32, (BLOCK + 31) // 32), int64(jit.threadIdx.x)
    jit.syncthreads()  # the last call's set has been read
    if (thread & 31) == 0:
        words[thread >> 5] = uint32(0)
    jit.syncthreads()
    if counts:
        jit.atomic_or(words, thread >> 5, bit_of(thread))
    jit.syncthreads()
    return count_up_to(words, thread) - int64(counts), count_up_to(words, int64(BLOCK - 1))
