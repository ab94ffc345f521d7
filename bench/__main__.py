"""Time boxops beside its peers, check that the answers agree, and print a table of ratios."""

import argparse
import os
import sys
from pathlib import Path

GROUPS = (
    "nms",
    "batched_nms",
    "awkward",
    "scattered",
    "box_iou",
    "anchors",
    "heads",
    "variants",
    "dropin",
    "assigners",
    "recipes",
    "losses",
    "gradients",
    "rotated",
    "scenes",
    "pairing",
    "moving",
    "evaluation",
    "resources",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument(
        "--data",
        type=Path,
        help="a folder with detectors/ and annotations/ (default: generated inputs)",
    )
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contestant of a case")
    parser.add_argument("--verbose", action="store_true", help="show every peer's time")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group: {', '.join(unknown)}")

    # Libraries read these when they load.
    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[name] = "1"
    os.environ |= {"YOLO_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1"}
    from . import cases, deployment, inputs, resources, scenes, scoring, timing, training

    source = inputs.Recorded(options.data) if options.data else inputs.Generated()
    groups = options.groups or GROUPS
    print(f"One thread each, on {source.description}.\n")
    known = vars(cases) | vars(deployment) | vars(training) | vars(scenes) | vars(scoring)
    chosen = (case for name in groups if name != "resources" for case in known[name](source))
    agreed = timing.report(chosen, options.seconds, options.verbose)
    if "resources" in groups:
        resources.report()
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
