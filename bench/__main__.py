"""Time boxops beside its peers, check its answers, and write the results as JSON."""

import argparse
import json
import multiprocessing
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

from .groups import DEFAULT, EXTRA, run_group

LIBRARIES = (
    "numpy numba torch torchvision openvino jax onnxruntime opencv-python-headless ultralytics"
)


def machine():
    listing = Path("/proc/cpuinfo")
    about = listing.read_text() if listing.exists() else ""
    model = re.search(r"model name\s*: (.*)", about)
    processor = model[1] if model else platform.machine()
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    versions = {name: installed[name] for name in LIBRARIES.split() if name in installed}
    return {
        "processor": processor + " with AVX-512" * ("avx512f" in about),
        "versions": {"Python": platform.python_version(), **versions},
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    about = f"default: {' '.join(DEFAULT)}; on request: {' '.join(EXTRA)}"
    parser.add_argument("groups", nargs="*", default=DEFAULT, help=about)
    parser.add_argument("--match", default="", help="only cases with this in their name")
    parser.add_argument("--data", type=Path, help="a folder with detectors/ and annotations/")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contestant of a case")
    about = "default: %(default)s; groups that are not run keep their results in it"
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks.json"), help=about)
    options = parser.parse_args()
    if unknown := set(options.groups) - {*DEFAULT, *EXTRA}:
        parser.error(f"unknown group: {', '.join(unknown)}")

    results = json.loads(options.output.read_text()) if options.output.exists() else {}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    for group in options.groups:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            cases = process.submit(run_group, group, options).result()
        inputs = "recorded" if options.data else "bundled"
        results[group] = {**machine(), "inputs": inputs, "cases": cases}
        options.output.write_text(json.dumps(results, indent=1) + "\n")
    return not all(case["agrees"] for group in options.groups for case in results[group]["cases"])


if __name__ == "__main__":
    sys.exit(main())
