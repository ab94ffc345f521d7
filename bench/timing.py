"""The one way of checking and timing a case."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

ROUNDS = 7

Call = Callable[[], Any]
Entry = Callable[..., Call]  # turns an input into its favourite form, and returns the call to time


@dataclass
class Case:
    name: str
    inputs: Sequence[tuple[Any, ...]]
    ours: Entry
    peers: dict[str, Entry]  # the first is the oracle; others may break ties or round otherwise
    agree: Callable[[Any, Any], bool]
    memory: dict[str, Callable[[Call], int]] | None = None  # by contestant, a call's peak bytes
    once: bool = False  # too long to repeat, so the call that is checked is the one timed


def on_numpy(function: Callable) -> Entry:
    return lambda *arguments: partial(function, *arguments)


def same(ours: Any, theirs: Any) -> bool:
    return np.array_equal(ours, theirs)


def same_set(ours: Any, theirs: Any) -> bool:
    return np.array_equal(np.sort(ours), np.sort(np.asarray(theirs)))


def close(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, tuple):
        return all(close(*pair) for pair in zip(ours, theirs, strict=True))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def traced(call: Call) -> int:
    """Peak bytes of NumPy's arrays. That is all of ours, as kernels allocate nothing."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _seconds_per_call(calls: Sequence[Call], laps: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(laps):
        for call in calls:
            call()
    return (time.perf_counter() - start) / (laps * len(calls))


def measure(contestants: dict[str, list[Call]], seconds: float) -> dict[str, float]:
    """The median over interleaved rounds of the mean time of a call, rotating over the inputs."""
    samples = {name: [_seconds_per_call(calls)] for name, calls in contestants.items()}
    best_peer = min(times[0] for name, times in samples.items() if name != "boxops")
    for turn in range(ROUNDS):
        for name, calls in contestants.items():
            lap = samples[name][-1] * len(calls)
            in_the_race = name == "boxops" or samples[name][0] < 2 * best_peer
            if lap < seconds or (in_the_race and turn < 2):
                samples[name].append(_seconds_per_call(calls, 1 + int(seconds / ROUNDS / lap)))
    return {name: statistics.median(times) for name, times in samples.items()}


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"


def fastest_peer(result: dict) -> tuple[str, float]:
    """Its name, and its time over ours."""
    times = result["seconds"]
    peer = min(times.keys() - {"boxops"}, key=times.get)
    return peer, times[peer] / times["boxops"]


def run(case: Case, seconds: float) -> dict:
    """Check, time and print a case, and return its record."""
    entries, oracle = {"boxops": case.ours, **case.peers}, next(iter(case.peers))
    calls = {name: [entry(*item) for item in case.inputs] for name, entry in entries.items()}
    answers, times = {}, {}
    for name, each in calls.items():  # this also compiles what needs it
        start = time.perf_counter()
        checked = each if name in ("boxops", oracle) else each[:1]
        answers[name] = [call() for call in checked]
        times[name] = (time.perf_counter() - start) / len(checked)
    agrees = all(map(case.agree, answers["boxops"], answers[oracle]))
    del answers
    times = times if case.once else measure(calls, seconds)
    result = {"name": case.name, "oracle": oracle, "agrees": agrees}
    result["seconds"] = {name: float(f"{value:.4g}") for name, value in times.items()}
    if case.memory:
        result["bytes"] = {name: peak(calls[name][0]) for name, peak in case.memory.items()}
    listed = ", ".join(f"{name} {duration(times[name])}" for name in sorted(times, key=times.get))
    verdict = "" if agrees else f"  DIFFERS from {oracle}"
    print(f"{fastest_peer(result)[1]:7.2f}x  {case.name}: {listed}{verdict}", flush=True)
    return result
