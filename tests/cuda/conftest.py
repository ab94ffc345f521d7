import pytest

from ..libraries import LIBRARIES, ON_STAND_IN, need

CUDA_LIBRARIES = [name for name in ("cupy", "torch-cuda") if name in LIBRARIES]


@pytest.fixture(params=CUDA_LIBRARIES)
def cuda(request):
    """A library whose arrays go to the CUDA kernels."""
    return LIBRARIES[request.param]()


@pytest.fixture(params=[pytest.param("emulated", marks=pytest.mark.slow), *CUDA_LIBRARIES])
def racing(request):
    """As `cuda`, and also with shuffled threads: for kernels whose threads work together."""
    if request.param != "emulated":
        return LIBRARIES[request.param]()
    need("greenlet")
    from .emulator import Emulated

    return Emulated()


@pytest.fixture
def driver():
    """The stand-in for CUDA's driver, which records launches and copies."""
    if not ON_STAND_IN:
        pytest.skip("needs the stand-in driver")
    return need("fakecuda")
