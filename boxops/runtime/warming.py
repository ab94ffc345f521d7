"""Compiling ahead of the first call."""

import difflib
from collections.abc import Sequence
from typing import Any

from boxops._backends.choice import has_kernels
from boxops._dispatch import cuda
from boxops._dispatch.capabilities import CAPABILITIES

from ._exercises import exercise, exercises_of


def warmup(
    dtypes: Any = ("float32", "float64"),
    only: str | Sequence[str] | None = None,
    *,
    device: Any = None,
) -> None:
    """Compile CPU kernels now, or load them from the disk cache.

    Afterwards no call of these functions on these float types compiles, at any size or option. For
    heads, float32 also covers float16 and 8-bit integers. To fill the cache on all cores, run
    `python -m boxops warmup`.

    Args:
        dtypes: "float32", "float64" or both, as names or as dtypes.
        only: The name of a function, such as "nms" or "heads.yolox", or several; by default all.
        device: A GPU for which to compile all CUDA kernels too: "cuda", "cuda:1" or an array's
            `device`. CUDA does not survive a fork, so pass it in each worker.

    Example:
        >>> import boxops
        >>> boxops.warmup("float32", only=["box_area", "heads.yolox"])
    """
    for job in jobs(dtypes, only):
        exercise(*job)
    if device is not None:
        cuda.warm_up(device, _float_names(dtypes))


def jobs(dtypes: Any, only: Any) -> list[Any]:
    """The work of `warmup`, as the arguments of calls of `exercise`."""
    dtypes = _float_names(dtypes)
    names = CAPABILITIES if only is None else [only] if isinstance(only, str) else list(only)
    for name in names:
        if name not in CAPABILITIES:
            nearest = difflib.get_close_matches(str(name), CAPABILITIES, 1, 0)[0]
            raise ValueError(
                f"only has {name!r}, which names no function; the nearest is {nearest!r}"
            )
    exercises = sorted({each for name in names for each in exercises_of(name)})
    return (
        [(each, dtype, dtypes) for dtype in dtypes for each in exercises] if has_kernels() else []
    )


def _float_names(dtypes: Any) -> list[str]:
    dtypes = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    dtypes = [str(getattr(each, "__name__", each)).removeprefix("torch.") for each in dtypes]
    if not set(dtypes) <= {"float32", "float64"}:
        raise ValueError(f'dtypes must be "float32", "float64" or both, got {dtypes}')
    return dtypes
