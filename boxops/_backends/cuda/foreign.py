"""Memory and streams that another library owns, as CuPy's."""

import functools
from typing import Any

import cupy


class _Memory(cupy.cuda.UnownedMemory):
    owner: Any


def borrowed(owner: Any, address: int, size: int, offset: int = 0) -> Any:
    """A pointer into memory of the current device, which `pointer.mem.owner` keeps alive."""
    memory = _Memory(address, size, owner, cupy.cuda.runtime.getDevice())
    memory.owner = owner
    return cupy.cuda.MemoryPointer(memory, offset)


class _Stream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@functools.lru_cache(256)
def stream(device: int, handle: int) -> Any:
    """A stream of `device`, which must be the current one."""
    # CuPy can be set to take 0 for the thread's own stream, so the default one goes by its name.
    return cupy.cuda.Stream.from_external(_Stream(handle or cupy.cuda.runtime.streamLegacy))
