"""Which backend runs NumPy arrays."""

import functools
import importlib
import os
from types import ModuleType
from typing import Any

from . import threadpool


@functools.cache
def cpu_backend() -> Any:
    """The Numba kernels, or plain NumPy if they are turned off or Numba is not installed."""
    setting = os.environ.get
    with threadpool.importing:
        if setting("BOXOPS_JIT") != "0" and setting("NUMBA_DISABLE_JIT", "") in ("", "0"):
            try:
                return importlib.import_module("boxops._backends.cpu")
            except ModuleNotFoundError as error:
                if error.name not in ("numba", "llvmlite"):
                    raise
        return importlib.import_module("boxops._backends.plain").BACKEND


def has_kernels() -> bool:
    return isinstance(cpu_backend(), ModuleType)
