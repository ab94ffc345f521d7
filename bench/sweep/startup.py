"""The first call of a function in a new process, with and without a cache of kernels."""

import os
import subprocess
import sys
import tempfile

import cloudpickle

FIRST_CALL = """
import pickle, sys, time
function, arguments = pickle.load(sys.stdin.buffer)
start = time.perf_counter()
function(*arguments)
print(time.perf_counter() - start)
"""
NO_COMPILING = "import numba.core.compiler; numba.core.compiler.compile_extra = None"


def first_call_seconds(function, arguments):
    """With nothing compiled, and then in a second process, which fails if it has to compile."""
    call = cloudpickle.dumps((function, arguments))
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [
            float(
                subprocess.check_output([sys.executable, "-c", code], input=call, env=environment)
            )
            for code in (FIRST_CALL, NO_COMPILING + FIRST_CALL)
        ]
