"""Compiled kernels on disk.

Numba's own cache raises where nothing is writable or a file is damaged, serves stale code when a
formula in another file changes, and can mix up the entries of processes that compile at once. It
also ignores a folder that it cannot write to, as in a container image.
Here each kernel has one checksummed file, named after all that its code depends on.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba

from .numba_internals import AppDirs


def _modules(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.name.encode() + entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry)


@functools.cache
def _source_digest() -> str:
    """Of the kernels' modules as they are installed: source or bytecode, in a folder or a zip."""
    package, digest = importlib.resources.files("boxops"), hashlib.sha256()
    for folder in package / "_backends" / "cpu", package / "_formulas":
        if not (code := b"".join(_modules(folder))):  # frozen into a program, so no cache
            raise FileNotFoundError(folder)
        digest.update(code)
    return digest.hexdigest()


def _folders() -> Iterator[Path]:
    """Up to the first writable one. Those before it may hold kernels that were baked in."""
    chosen = [Path(numba.config.CACHE_DIR, "boxops")] if numba.config.CACHE_DIR else []
    personal = Path(AppDirs("boxops", appauthor=False).user_cache_dir)
    for folder in *chosen, Path(__file__).parent / "__pycache__", personal:
        yield folder
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return


class KernelFiles:
    """The compiled forms of one function. Whatever goes wrong only costs a compile."""

    def __init__(self, function: Any) -> None:
        self._name = function.__qualname__
        self._place = function.__module__, function.__code__.co_firstlineno

    def _file_name(self, key: Any) -> str:
        build = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        facts = repr((_source_digest(), self._place, key, build))
        return f"{self._name}.{hashlib.sha256(facts.encode()).hexdigest()[:20]}.kernel"

    def load(self, key: Any, rebuild: Callable[[bytes], Any]) -> Any:
        for folder in _folders():
            with contextlib.suppress(Exception):
                return rebuild(zlib.decompress((folder / self._file_name(key)).read_bytes()))
        return None

    def save(self, key: Any, serialize: Callable[[], bytes]) -> None:
        with contextlib.suppress(Exception):
            *_, folder = _folders()
            path = folder / self._file_name(key)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(zlib.compress(serialize()))
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
