"""What a call asks of the driver: launches, waits, copies and compilation."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import boxops

from .. import calls, samples
from ..libraries import LIBRARIES, ON_STAND_IN, need
from .test_heads import dense_output


def launches_and_waits(driver, function, *arguments, **keywords):
    driver.launches.clear()
    driver.log.clear()
    function(*arguments, **keywords)
    return len(driver.launches), driver.log["d2h"]


def test_nms_waits_once(cuda, driver, random):
    given = cuda.convert([samples.boxes(random, 1000), random.random(1000)])
    assert launches_and_waits(driver, boxops.nms, *given, 0.5) == (4, 1)


@pytest.mark.parametrize("images", [1, 8, 30])
def test_a_heads_launches_do_not_grow_with_the_batch(cuda, driver, random, images):
    output = cuda.asarray(dense_output(random, range(40, 40 + images), 1344).astype(np.float32))
    assert launches_and_waits(driver, boxops.heads.yolov8, output) == (9, 2)
    mapped = {"resize": boxops.Resize((50, 70), 256, "center"), "normalized": False}
    assert launches_and_waits(driver, boxops.heads.yolov8, output, **mapped) == (11, 2)


def test_launches_do_not_grow_with_images_or_objects(cuda, driver, random):
    anchors, counts = samples.boxes(random, 9), []
    for size in 1, 6:
        given = [anchors, *map(np.ones, [(size, size, 5), (size, 2, 9), (size, 36)])]
        boxes, labels, *head = cuda.convert(given)
        counts += [
            launches_and_waits(driver, boxops.multibox_target, boxes, labels),
            launches_and_waits(driver, boxops.multibox_detection, *head, boxes),
        ]
    assert counts[:2] == counts[2:]


@pytest.mark.parametrize(("name", "more"), [("simota", [8]), ("task_aligned", [])])
def test_only_the_scores_of_present_classes_leave_the_card(cuda, monkeypatch, name, more):
    cpu, seen = need("boxops._backends.cpu"), []
    assign = getattr(cpu, name)
    monkeypatch.setattr(cpu, name, lambda *a: seen.append(a[2].shape) or assign(*a))
    labels = np.float32([[[7, 0, 0, 9, 9], [70, 0, 0, 8, 8]], [[3, 0, 0, 9, 9]] * 2])
    given = labels, np.ones((2, 5, 4)), np.full((2, 5, 80), 0.5), np.ones((5, 2)), *more
    cuda.call(getattr(boxops, f"match_{name}"), *given)
    assert seen == [(2, 5, 2)]


@pytest.mark.parametrize("library", LIBRARIES.keys() & {"cupy"})
# Two sample calls do arithmetic of their own, outside the device.
@pytest.mark.parametrize(
    "function", [f for f in calls.ALL if f.__name__ not in ("end_to_end", "evaluate")]
)
@pytest.mark.parametrize("as_rows", [False, True])
def test_all_work_is_on_the_arrays_card(driver, library, function, as_rows):
    cupy = need(library)

    def move(array):
        return list(cupy.asarray(array)) if as_rows and array.ndim == 2 else cupy.asarray(array)

    with cupy.cuda.Device(1):
        given = calls.arguments(function, move)
    driver.launches.clear()
    assert {part.device.id for part in calls.parts(function(*given))} == {1}
    assert {launch[-1] for launch in driver.launches} <= {1}


@pytest.mark.parametrize("library", LIBRARIES.keys() & {"cupy"})
def test_warmup_leaves_no_kernel_to_compile(library):
    program = f"""
        {"import fakecuda" * ON_STAND_IN}
        import boxops, cupy
        from boxops._backends.cuda import compiler
        from boxops._dispatch.capabilities import BY_FUNCTION
        from tests import calls

        boxops.warmup("float32", only=[], device="cuda")
        compiler.raw_kernel = lambda body, _: exit(f"{{function}} compiles {{body}}")
        for function in calls.ALL:
            if BY_FUNCTION[function.__name__].cuda:
                function(*calls.arguments(function, lambda array: cupy.asarray(array, "f")))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)
