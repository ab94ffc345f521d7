"""The worker threads that share out large jobs, and what a fork must do about them."""

import contextlib
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

NANOSECONDS_PER_SHARE = 100_000  # handing a share to a thread takes about 40,000
LONGEST_SHARE = 20_000_000  # nanoseconds, so that a Ctrl-C gets in even if the guess is far too low

importing = threading.RLock()  # held while a backend is imported
# A forked child would wait forever for an import or a compile that another thread was in.
fork_locks: list[Any] = [importing]
_helping = threading.local()


def _cpu_quota(root: Path = Path("/")) -> float:
    """How many cores' time the process's control groups, of version 1 or 2, allow it."""
    cores, mount = math.inf, root / "sys/fs/cgroup"
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            top = mount / "cpu" if controllers else mount
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            group = Path(path.lstrip("/"))
            for each in group, *group.parents:  # a container sees its own group as the top
                with contextlib.suppress(OSError, ValueError):  # "max" is no quota, and so is -1
                    texts = [(top / each / name).read_text() for name in names]
                    quota, period = map(int, " ".join(texts).split())
                    cores = min(cores, quota / period) if quota > 0 else cores
    return cores


def _default_count() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    if sys.platform == "linux":
        return math.ceil(min(len(os.sched_getaffinity(0)), _cpu_quota()))
    return os.cpu_count() or 1


def stop_if_abandoned() -> None:
    """Long work calls this now and then. The call alone lets the main thread handle a Ctrl-C."""
    if (abandoned := getattr(_helping, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


def _next(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


class Workers:
    """A thread pool in which the caller takes a share too."""

    def __init__(self) -> None:
        self.resize(None)

    def resize(self, count: int | None) -> None:
        self.count = count or _default_count()
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1), "boxops")

    def split(
        self, work: Callable[..., T], size: int, nanoseconds: float, *arguments: Any
    ) -> list[T]:
        """Run `work(*arguments, start, stop)` over `range(size)`, given a guess at its time."""
        if nanoseconds < 2 * NANOSECONDS_PER_SHARE or size < 2:
            return [work(*arguments + (0, size))]
        threads = min(self.count, size, int(nanoseconds / NANOSECONDS_PER_SHARE))
        count = min(threads * math.ceil(nanoseconds / threads / LONGEST_SHARE), size)
        waiting, results = deque(range(count)), {}
        abandoned = threading.Event()

        def take_shares() -> None:
            while not abandoned.is_set() and (share := _next(waiting)) is not None:
                span = size * share // count, size * (share + 1) // count
                results[share] = work(*arguments, *span)

        def help_out() -> None:
            _helping.abandoned = abandoned
            take_shares()

        helpers = [self._offer(help_out) for _ in range(threads - 1)]
        try:
            take_shares()
            for helper in helpers:
                # Taking back what no thread has begun means that a busy pool holds nobody up.
                if not helper.cancel():
                    helper.result()
        except BaseException:
            abandoned.set()
            raise
        return [results[share] for share in range(count)]

    def _offer(self, work: Callable[[], None]) -> Future[None]:
        try:
            return self._pool.submit(work)
        except RuntimeError:  # pools close when the main thread ends, while others may go on
            return Future()


workers = Workers()

_held_for_fork: list[Any] = []


def _hold_locks() -> None:
    for lock in fork_locks:  # the list may grow while we wait for the first
        lock.acquire()
        _held_for_fork.append(lock)


def _release_locks() -> None:
    for _ in range(len(_held_for_fork)):
        _held_for_fork.pop().release()


def _start_child() -> None:
    _release_locks()
    workers.resize(workers.count)  # the parent's threads did not come along


if sys.platform != "win32":
    os.register_at_fork(
        before=_hold_locks, after_in_parent=_release_locks, after_in_child=_start_child
    )
