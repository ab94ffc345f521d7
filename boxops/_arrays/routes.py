"""Where a call runs."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _generic, _threads

_NO_SCOPE = contextlib.nullcontext()


def unchanged(array: Any) -> Any:
    return array


def _anywhere() -> contextlib.AbstractContextManager[None]:
    return _NO_SCOPE


class Route:
    """Where a call runs: a backend, the namespace of its arrays, and the way back for results."""

    def __init__(
        self,
        xp: Any,
        restore: Callable[[Any], Any],
        backend: Any,
        scope: Callable[[], Any] = _anywhere,
    ) -> None:
        """Operations in `xp` go inside `scope()`, as CuPy runs them on the current device only."""
        self.xp, self.restore, self.scope, self.is_lazy = xp, restore, scope, False
        self.backend: Any = _Unimported(self, backend) if isinstance(backend, str) else backend

    @property
    def has_kernels(self) -> bool:
        return not isinstance(self.backend, _generic.Backend)


class _Unimported:
    """Holds a backend's place in a route, so that Numba loads only when a kernel is needed."""

    def __init__(self, route: Route, module: str) -> None:
        self._route, self._module = route, module

    def __getattr__(self, name: str) -> Any:
        with _threads.importing:
            self._route.backend = importlib.import_module(self._module)
        return getattr(self._route.backend, name)


NUMPY_ROUTE = Route(np, unchanged, "boxops._cpu")
