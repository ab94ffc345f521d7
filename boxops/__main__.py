"""The command line: `python -m boxops warmup`."""

import argparse

from tqdm.contrib.concurrent import process_map

from boxops.runtime._exercises import exercise
from boxops.runtime.threads import get_num_threads
from boxops.runtime.warming import jobs


def main() -> None:
    parser = argparse.ArgumentParser("python -m boxops")
    about = "Fill the kernel cache on all cores, as when building a container image."
    warmup = parser.add_subparsers(required=True, metavar="warmup").add_parser(
        "warmup", help=about, description=about
    )
    floats = ["float32", "float64"]
    warmup.add_argument("--dtypes", nargs="+", choices=floats, default=floats, help="default: both")
    warmup.add_argument("--only", nargs="+", metavar="NAME", help="such as nms or heads.yolox")
    options = parser.parse_args()
    try:
        work = jobs(options.dtypes, options.only)
    except ValueError as error:
        warmup.error(str(error))
    if not work:
        parser.exit(1, "Numba is turned off or not installed, so there is nothing to compile.\n")
    # Neighbours then differ in dtype, so workers seldom compile one kernel at the same time.
    columns = zip(*sorted(work), strict=True)
    process_map(exercise, *columns, max_workers=get_num_threads(), desc="compiling", unit="step")


if __name__ == "__main__":
    main()
