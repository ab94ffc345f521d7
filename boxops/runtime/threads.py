"""How many threads one call may use."""

from boxops._backends.threadpool import workers
from boxops._dispatch import checks


def set_num_threads(count: int | None) -> None:
    """Set how many threads one call may use. Results never depend on it.

    Args:
        count: At least 1. None restores the default: OMP_NUM_THREADS if that is set, and otherwise
            the usable cores, within a container's CPU quota.

    Example:
        >>> import boxops
        >>> boxops.set_num_threads(1)
        >>> boxops.get_num_threads()
        1
        >>> boxops.set_num_threads(None)
    """
    workers.resize(None if count is None else checks.count("count", count, low=1))


def get_num_threads() -> int:
    """How many threads one call may use.

    Returns:
        What `set_num_threads` set, or the default.

    Example:
        >>> import boxops
        >>> boxops.get_num_threads() >= 1
        True
    """
    return workers.count
