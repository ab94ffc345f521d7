"""Times the contestants of a case in turn, and prints its row."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDS = 7

Call = Callable[[], Any]
Entry = Callable[..., Call]  # turns an input into its favourite form, and returns the call to time


@dataclass
class Case:
    name: str
    target: float | None  # the fastest peer's time over ours
    inputs: Sequence[tuple[Any, ...]]
    ours: Entry
    peers: dict[str, Entry]
    oracle: str  # the peer whose answers must be ours; others break ties or round in their own way
    agree: Callable[[Any, Any], bool]


def same(ours: Any, theirs: Any) -> bool:
    return np.array_equal(ours, theirs)


def same_set(ours: Any, theirs: Any) -> bool:
    return np.array_equal(np.sort(ours), np.sort(np.asarray(theirs)))


def close(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, tuple):
        return all(map(close, ours, theirs))
    return np.allclose(ours, np.asarray(theirs), rtol=1e-3, atol=1e-3)


def _seconds_per_call(calls: Sequence[Call], laps: int) -> float:
    start = time.perf_counter()
    for _ in range(laps):
        for call in calls:
            call()
    return (time.perf_counter() - start) / (laps * len(calls))


def measure(contestants: dict[str, list[Call]], seconds: float) -> dict[str, float]:
    """The median over interleaved rounds of the mean time of a call, rotating over the inputs."""
    samples = {name: [_seconds_per_call(calls, 1)] for name, calls in contestants.items()}
    fastest_peer = min(times[0] for name, times in samples.items() if name != "boxops")
    for turn in range(ROUNDS):
        for name, calls in contestants.items():
            lap = samples[name][-1] * len(calls)
            in_the_race = name == "boxops" or samples[name][0] < 2 * fastest_peer
            if lap < seconds or (in_the_race and turn < 2):
                samples[name].append(_seconds_per_call(calls, 1 + int(seconds / ROUNDS / lap)))
    return {name: statistics.median(times) for name, times in samples.items()}


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}"


def fails(calls: Sequence[Call]) -> bool:
    try:
        for call in calls:
            call()
    except KeyboardInterrupt:
        raise
    except BaseException:  # a panic in Rust is no Exception
        return True
    return False


def report(cases: Iterable[Case], seconds: float, verbose: bool) -> bool:
    """Print a Markdown table, and tell whether every answer agreed with its oracle."""
    print("| case | boxops | fastest peer | its time | ratio | target | answers |")
    print("| --- | --: | --- | --: | --: | --: | --- |")
    all_agree = True
    for case in cases:
        entries = {"boxops": case.ours, **case.peers}
        calls = {name: [entry(*item) for item in case.inputs] for name, entry in entries.items()}
        pairs = zip(calls["boxops"], calls[case.oracle], strict=True)
        agree = all([case.agree(ours(), theirs()) for ours, theirs in pairs])  # noqa: C419 (run all)
        all_agree &= agree
        failed = [name for name in case.peers if name != case.oracle and fails(calls[name])]
        calls = {name: each for name, each in calls.items() if name not in failed}
        times = measure(calls, seconds)
        ours = times.pop("boxops")
        peer = min(times, key=times.__getitem__)
        ratio = times[peer] / ours
        target = f"{round(case.target, 2):g}x" if case.target else ""
        missed = " missed" if ratio < (case.target or 0) else ""
        verdict = f"{'as' if agree else 'DIFFER from'} {case.oracle}"
        verdict += "".join(f"; {name} fails" for name in failed)
        row = case.name, duration(ours), peer, duration(times[peer]), f"{ratio:,.1f}x"
        print("|", " | ".join((*row, target + missed, verdict)), "|", flush=True)
        if verbose:
            print("|", ", ".join(f"{name} {duration(t)}" for name, t in times.items()), "|")
    return all_agree
