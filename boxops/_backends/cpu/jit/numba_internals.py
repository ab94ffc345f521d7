"""All that boxops uses of Numba's private API. `pyproject.toml` bounds Numba's version for it."""

import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, cgutils, serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import RequireLiteralValue
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

from boxops._backends import threadpool

__all__ = ["AppDirs", "RequireLiteralValue", "cgutils", "global_compiler_lock"]

NO_RUNTIME = {"_nrt": False}
threadpool.fork_locks.append(global_compiler_lock)


def processor(codegen: Any) -> tuple[str, str, str]:
    """The architecture, the model and the features that code is generated for."""
    return codegen.magic_tuple()


def has_feature(name: str) -> bool:
    return f"+{name}" in processor(cpu_target.target_context.codegen())[2].split(",")


def value_of(struct: Any) -> Any:
    return struct._getvalue()


class _CacheAdapter(caching.NullCache):
    def __init__(self, files: Any) -> None:
        self._files = files

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Kernels allocate nothing, so they load without the slow set-up of Numba's runtime.
        key = signature, processor(context.codegen())
        return self._files.load(
            key, lambda data: CompileResult._rebuild(context, *pickle.loads(data))
        )

    def save_overload(self, signature: Any, compiled: Any) -> None:
        key = signature, processor(compiled.codegen)
        self._files.save(key, lambda: serialize.dumps(compiled._reduce()))


def compile_cached(function: Callable[..., Any], signature: Any, files: Any, **options: Any) -> Any:
    """A dispatcher with this one signature, whose machine code is kept in `files`."""
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = _CacheAdapter(files)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
