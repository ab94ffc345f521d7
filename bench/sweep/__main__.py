"""Time every function in every form against its peers, and list the worst cases first."""

import argparse
import math
import os
import statistics
import time
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple

os.environ |= {"YOLO_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1", "OMP_WAIT_POLICY": "passive"}

import cv2
import numpy as np
import torch

import boxops

from ..timing import duration, fails
from .forms import FORMS, arrays_in
from .jobs import JOBS
from .startup import first_call_seconds

IMAGES = 8
LARGE = 500  # boxes, from which a case must be twice as fast as its peer
SLOW_PEER = 0.005  # seconds, beside which converting the input is nothing, so it is timed once
MUCH_MEMORY = 0.002  # seconds to touch it. A virtual machine can take several calls to page it in


class Cell(NamedTuple):
    job: str
    size: int
    images: int
    threads: int
    form: tuple
    ours: float
    peer: str
    theirs: float
    floor: float

    @property
    def excess(self):
        """Our time over the most that the targets allow."""
        if self.size >= LARGE:
            return self.ours / max(self.theirs / 2, 1.5 * self.floor)
        return self.ours / (1.5 * self.theirs + 3e-6)


def seconds_of(call, budget, patient=False):
    """The best of a few rounds. A slow call gets fewer, unless one is patient."""
    best, laps, start = math.inf, 1, time.perf_counter()
    for turn in range(6):
        before = time.perf_counter()
        for _ in range(laps):
            call()
        now = time.perf_counter()
        best = min(best, (now - before) / laps)
        laps = 1 + int(budget / 5 / best)
        if now - start > (1 if patient else 20 * budget) and (turn or now - start > 0.2):
            break
    return best


def memory_floor(arguments, result):
    """Reads the memory of the input, and writes as much as the result has."""
    spans = [np.ptp(np.lib.array_utils.byte_bounds(each)) for each in arrays_in(arguments)]
    source, size = np.ones(sum(spans) // 4 + 1, np.int32), sum(x.nbytes for x in arrays_in(result))
    return lambda: (source.max(), np.empty(size, np.uint8).fill(1))


def arguments_of(job, size, images, seed):
    random = np.random.default_rng(seed)
    each = [job.make(random, size) for _ in range(images)]
    if images == 1:
        return each[0]
    return tuple(
        np.stack(values).view(type(values[0])) if place in job.batch else values[0]
        for place, values in enumerate(zip(*each, strict=True))
    )


def cells_of(job, options):
    function = job.call or job.function
    for size, images in product(job.sizes, (1, IMAGES) if job.batch else (1,)):
        clean = arguments_of(job, size, images, options.seed)
        slow = {}
        for form in FORMS[:: options.every] if arrays_in(clean) else FORMS[:1]:
            given = form(clean)
            floor = seconds_of(memory_floor(given, function(*given)), options.seconds / 2)
            timed = partial(seconds_of, budget=options.seconds, patient=floor > MUCH_MEMORY)
            for threads in options.threads:
                for setter in boxops.set_num_threads, torch.set_num_threads, cv2.setNumThreads:
                    setter(threads)
                ours, times = timed(partial(function, *given)), {}
                for name in [options.peer] if options.peer else job.peers:
                    peer = job.peers[name]
                    call = peer.bind(given, form, job.batch * (images > 1))
                    times[name] = slow.get((name, threads)) or (
                        math.inf if fails([call]) else timed(call)
                    )
                    if SLOW_PEER + 20 * ours < times[name] < math.inf:
                        slow[name, threads] = times[name]
                peer = min(times, key=times.get)
                yield Cell(job.name, size, images, threads, form, ours, peer, times[peer], floor)


def summary(job, cells):
    small, usual, tenfold = job.sizes
    plain = {(x.size, x.images, x.threads): x.ours for x in cells if x.form == FORMS[0]}
    fewest, most = (each(x.threads for x in cells) for each in (min, max))
    images = max(x.images for x in cells)
    ratios = [x.theirs / x.ours for x in cells if x.size > small]
    row = (
        job.name,
        ", ".join(sorted({x.peer for x in cells})),
        f"{usual:,}",
        duration(plain[usual, 1, fewest]),
        f"{min(x.theirs / x.ours for x in cells if x.size == small):.1f}x",
        f"{min(ratios):.1f}x",
        f"{statistics.median(ratios):.1f}x",
        f"{plain[tenfold, 1, fewest] / plain[usual, 1, fewest]:.1f}x",
        f"{plain[tenfold, images, fewest] / plain[tenfold, images, most]:.1f}x" * (images > 1),
        f"{sum(x.excess > 1 for x in cells)} of {len(cells)}",
    )
    return f"| {' | '.join(row)} |"


def print_worst(cells, count, each_job):
    print(
        "\n| function | boxes | images | threads | form | boxops | peer | its time | floor | over |"
    )
    print("| --- | --: | --: | --: | --- | --: | --- | --: | --: | --: |")
    shown, worst = defaultdict(int), []
    for cell in sorted(cells, key=lambda each: -each.excess):
        shown[cell.job] += 1
        worst += [cell] * (cell.excess > 1 and shown[cell.job] <= each_job)
    for x in worst[:count]:
        times = duration(x.ours), x.peer, duration(x.theirs), duration(x.floor), f"{x.excess:.1f}x"
        print("|", " | ".join(map(str, (*x[:4], " ".join(x.form), *times))), "|")


def print_startup(jobs):
    print("| function | first call | in a second process |\n| --- | --: | --: |")
    for job in jobs:
        given = FORMS[0](arguments_of(job, job.sizes[1], 1, 0))
        first, second = first_call_seconds(job.call or job.function, given)
        print(f"| {job.name} | {first:.1f} s | {second:.2f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the functions whose names start so")
    parser.add_argument(
        "--seconds", type=float, default=0.003, help="for each contestant of a case"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, boxops.get_num_threads()})
    )
    parser.add_argument("--every", type=int, default=1, help="take only every so-many-th form")
    parser.add_argument("--worst", type=int, default=40, help="how many missed cases to list")
    parser.add_argument("--each", type=int, default=1, help="and how many for one function")
    parser.add_argument("--peer", help="compare with this one alone, such as torchvision")
    parser.add_argument("--startup", action="store_true", help="time the first calls instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs = [job for job in JOBS if job.name.startswith(tuple(options.names) or "")]
    jobs = [job for job in jobs if options.peer in (None, *job.peers)]
    if options.startup:
        return print_startup(jobs)

    columns = "function, peers, usual, its time, small, worst, median, tenfold, threads, missed"
    print(f"| {columns.replace(', ', ' | ')} |\n| --- | --- |{' --: |' * 8}")
    cells = []
    for job in jobs:
        own = list(cells_of(job, options))
        print(summary(job, own), flush=True)
        cells += own
    print(f"\n{sum(x.excess > 1 for x in cells):,} of {len(cells):,} cases miss their target.")
    print_worst(cells, options.worst, options.each)


if __name__ == "__main__":
    main()
