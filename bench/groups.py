"""The groups of cases, and the process in which each runs."""

import importlib
import os

DEFAULT = "suppression", "overlap", "heads", "training", "scenes", "pairing", "no_jit", "startup"
EXTRA = "scaling", "threads", "cold"  # these compare boxops with itself, or with a bound
ON_TWO_CORES = "threads", "cold"


def run_group(group, options):
    """In a process of its own, as libraries read these settings when they load."""
    cores = 2 if group in ON_TWO_CORES else 1
    for library in "OMP", "RAYON", "MKL", "OPENBLAS", "NUMBA":
        os.environ[f"{library}_NUM_THREADS"] = str(cores)
    os.environ |= {"BOXOPS_JIT": "0" if group == "no_jit" else "1", "JAX_PLATFORMS": "cpu"}
    os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=512"  # or it leaves AVX-512 unused
    if hasattr(os, "sched_setaffinity"):  # XLA has no setting for its threads
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    from . import inputs, timing

    source = inputs.Recorded(options.data) if options.data else inputs.Bundled()
    cases = importlib.import_module(f"bench.cases.{group}").cases(source)
    return [timing.run(case, options.seconds) for case in cases if options.match in case.name]
