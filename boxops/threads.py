"""How many threads a call may use."""

from . import _checks
from ._threads import workers


def set_num_threads(count: int | None) -> None:
    """Set how many threads one call may use. Results never depend on it.

    None restores the default: OMP_NUM_THREADS if that is set, and otherwise the usable cores.
    """
    workers.resize(None if count is None else _checks.count("count", count, low=1))


def get_num_threads() -> int:
    """How many threads one call may use."""
    return workers.count
