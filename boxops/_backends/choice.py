"""Which backend runs NumPy arrays."""

import builtins
import contextlib
import functools
import importlib
import math
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from boxops import _BUILTINS

from . import threadpool


@contextlib.contextmanager
def original_builtins() -> Iterator[None]:
    """For loading Numba and compiling. It knows functions by identity, and `torch.export`
    replaces these three while it traces.
    """
    current = min, max, math.pow
    builtins.min, builtins.max, math.pow = _BUILTINS
    try:
        yield
    finally:
        if current != _BUILTINS:  # or else an export that another thread began would be undone
            builtins.min, builtins.max, math.pow = current


@functools.cache
def cpu_backend() -> Any:
    """The Numba kernels, or plain NumPy if they are turned off or Numba is not installed."""
    setting = os.environ.get
    with threadpool.importing, original_builtins():
        if setting("BOXOPS_JIT") != "0" and setting("NUMBA_DISABLE_JIT", "") in ("", "0"):
            try:
                return importlib.import_module("boxops._backends.cpu")
            except ModuleNotFoundError as error:
                if error.name not in ("numba", "llvmlite"):
                    raise
        return importlib.import_module("boxops._backends.plain").BACKEND


def has_kernels() -> bool:
    return isinstance(cpu_backend(), ModuleType)
