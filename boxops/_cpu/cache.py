"""Compiled kernels on disk.

Numba's own cache raises where nothing is writable or a file is damaged, serves stale code when a
formula in another file changes, and can mix up the entries of processes that compile at once.
Here each kernel has one checksummed file, named after all that its code depends on.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import uuid
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize


@functools.cache
def _source_digest() -> str:
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("_cpu/**/*.py"), *package.glob("_formulas/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class KernelCache(caching.NullCache):
    """Stands in for a dispatcher's cache. Whatever goes wrong only costs a compile."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        coder = caching.CompileResultCacheImpl(self._function)  # picks a writable folder
        build = numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        digest = hashlib.sha256(repr((_source_digest(), signature, build)).encode()).hexdigest()
        name = f"{coder.filename_base}.{digest[:20]}.kernel"
        return coder, Path(coder.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Kernels allocate nothing, so they load without the slow set-up of Numba's runtime.
        with contextlib.suppress(Exception):
            coder, path = self._locate(signature, context.codegen())
            return coder.rebuild(context, pickle.loads(zlib.decompress(path.read_bytes())))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            coder, path = self._locate(signature, compiled.codegen)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(zlib.compress(serialize.dumps(coder.reduce(compiled))))
            os.replace(draft, path)
