"""The `xp` fixture, which runs a test on each array library, and the rules for a run."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from boxops._backends.plain import PlainBackend

from .libraries import LIBRARIES, NO_JIT, need

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ |= {"YOLO_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1"}
os.environ.setdefault("JAX_PLATFORMS", "cpu")

settings.register_profile(
    "boxops",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("BOXOPS_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("boxops")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """With `BOXOPS_JIT=0`, a test ends as skipped where it reaches a function that needs Numba."""
    try:
        return (yield)
    except AssertionError as error:  # about another process, or an example in the manual
        if NO_JIT and "this function needs Numba:" in str(error):
            pytest.skip("needs Numba")
        raise


if NO_JIT:  # at once, or hypothesis would first shrink the case
    refuse = PlainBackend.__getattr__
    PlainBackend.__getattr__ = lambda self, name: (
        refuse(self, name) if name[0] == "_" else pytest.skip("this function needs Numba:")
    )


# The others are slow to import, or compile or check each operation.
QUICK_LIBRARIES = "numpy", "torch"


@pytest.fixture(
    params=[
        pytest.param(name, marks=[] if name in QUICK_LIBRARIES else [pytest.mark.slow])
        for name in LIBRARIES
    ]
)
def xp(request):
    return LIBRARIES[request.param]()


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def random(request):
    """Seeded with 0, unless `samples.seeded` gives the case a seed of its own."""
    return np.random.default_rng(getattr(request, "param", 0))


@pytest.fixture
def torch():
    return need("torch")


@pytest.fixture
def saved_figures(monkeypatch):
    """The figures that a test saves, by path. The files are still written."""
    figure_class, figures = need("matplotlib.figure").Figure, {}
    savefig = figure_class.savefig

    def save_and_keep(figure, path, **options):
        savefig(figure, path, **options)
        figures[Path(path)] = figure

    monkeypatch.setattr(figure_class, "savefig", save_and_keep)
    yield figures
    need("matplotlib.pyplot").close("all")
