"""Threads, forks, imports and the disk cache."""

import compileall
import math
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxops
from boxops._backends import threadpool

from . import samples
from .libraries import needs_numba

ROOT = Path(boxops.__file__).parent.parent
NMS = "import boxops; print(boxops.nms([[0, 0, 2, 2]] * 2, [1, 2], 0.5))"
NO_COMPILING = "import numba.core.compiler; numba.core.compiler.compile_extra = None\n"

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | {k: str(v) for k, v in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def large_jobs(seed):
    random = np.random.default_rng(seed)
    boxes = samples.boxes(random, 3001)
    labels = np.insert(boxes[:63], 0, 1, axis=1).reshape(63, 1, 5)
    offsets = random.standard_normal((21, 3001, 4), np.float32)
    return (
        boxops.box_iou(boxes[:1200].reshape(3, -1, 4), boxes),
        boxops.box_iou(offsets.reshape(-1, 4), boxes[:19] / 50),
        boxops.nms(boxes, boxes[:, 0], 0.5),
        boxops.offset_inverse(boxes, offsets),
        boxops.multibox_prior((301, 299), [0.1, 0.2], [1, 2]),
        boxops.multibox_detection(random.random((5, 3, 3001), np.float32), offsets[:5], boxes),
        *boxops.multibox_target(boxes, labels),
    )


@pytest.fixture
def threads():
    yield boxops.set_num_threads
    boxops.set_num_threads(None)


def test_eight_callers_sharing_three_threads_get_the_serial_answers(threads):
    threads(1)
    expected = [large_jobs(seed) for seed in range(8)]
    threads(3)
    assert boxops.get_num_threads() == 3
    with ThreadPoolExecutor(8) as callers:
        for results, serial in zip(callers.map(large_jobs, range(8)), expected, strict=True):
            assert all(map(np.array_equal, results, serial))


def test_the_default_thread_count_follows_omp_num_threads():
    assert run("import boxops; print(boxops.get_num_threads())", OMP_NUM_THREADS="5,2") == "5"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/own", {"pod/cpu.max": "200 100", "pod/own/cpu.max": "400 100"}, 2),
        (
            "2:cpu,cpuacct:/host/own",
            {"cpu/cpu.cfs_quota_us": 50, "cpu/cpu.cfs_period_us": 100},
            0.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, math.inf),
        ("odd", {}, math.inf),
    ],
)
def test_the_cpu_quota_is_read(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert threadpool._cpu_quota(tmp_path) == cores


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
def test_the_default_thread_count_follows_the_quota(monkeypatch, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threadpool, "_cpu_quota", lambda: 0.5)
    threads(None)
    monkeypatch.undo()
    assert boxops.get_num_threads() == 1


def test_a_thread_may_outlive_the_main_one():
    code = """
        import threading, numpy, boxops
        boxes = numpy.tile([0.0, 0, 1, 1], (2000, 1))
        boxops.box_iou(boxes, boxes)
        def work():
            threading.main_thread().join()
            print(boxops.box_iou(boxes, boxes).min())
        threading.Thread(target=work).start()
    """
    assert run(code, OMP_NUM_THREADS=2) == "1.0"


class Targets:
    def __len__(self):
        return 4

    def __getitem__(self, seed):
        return large_jobs(seed)[-1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
@pytest.mark.slow
def test_data_loader_workers(torch, threads, method):
    threads(2)
    expected = [Targets()[seed] for seed in range(4)]  # so the parent's pool is running
    loader = torch.utils.data.DataLoader(
        Targets(), None, num_workers=2, multiprocessing_context=method, timeout=200
    )
    for result, classes in zip(loader, expected, strict=True):
        assert_array_equal(result, classes)


@needs_fork
@pytest.mark.parametrize("delay", [0.05, 0.8])
@pytest.mark.slow
def test_a_fork_while_another_thread_imports_or_compiles(tmp_path, delay):
    code = f"""
        import os, signal, threading, time, boxops
        threading.Thread(target=boxops.box_iou, args=([[0, 0, 1, 1]],) * 2).start()
        time.sleep({delay})
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(int(boxops.box_area([0, 0, 2, 3])))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "6"


@needs_fork
def test_a_fork_waits_for_numbas_compiler_lock():
    code = """
        import os, signal, threading, time, boxops
        boxops.box_area([0, 0, 2, 3])
        from numba.core.compiler_lock import global_compiler_lock
        taken = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                taken.set()
                time.sleep(0.3)
        threading.Thread(target=compile_slowly).start()
        taken.wait()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int(boxops.clip_boxes_to_image([0, 0, 9, 9], (5, 7))[2]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(code) == "7"


@needs_numba
def test_a_cache_that_cannot_save_only_costs_a_compile(tmp_path):
    broken = "import numba.core.compiler; numba.core.compiler.CompileResult._reduce = None\n"
    code = "import boxops; print(boxops.box_area([0, 0, 2, 3]))"
    assert run(broken + code, NUMBA_CACHE_DIR=tmp_path) == "6.0"
    assert not list(tmp_path.rglob("*.*"))
    run(code, NUMBA_CACHE_DIR=tmp_path)
    assert run(NO_COMPILING + code, NUMBA_CACHE_DIR=tmp_path) == "6.0"
    with pytest.raises(AssertionError):  # so `NO_COMPILING` does notice a compile
        run(NO_COMPILING + code, NUMBA_CACHE_DIR=tmp_path / "empty")


def test_a_failed_write_leaves_no_draft(tmp_path):
    code = "import os, boxops; os.replace = None; print(boxops.box_area([0, 0, 2, 3]))"
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "6.0"
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.slow
@pytest.mark.parametrize(("zipped", "compiled"), [(True, False), (False, True), (True, True)])
def test_a_new_version_never_runs_old_kernels(tmp_path, zipped, compiled):
    for version, formula in enumerate(["side(x1, x2)", "side(y1, y2)"]):
        place = tmp_path / str(version)
        shutil.copytree(ROOT / "boxops", place / "boxops", ignore=shutil.ignore_patterns("__pyc*"))
        file = place / "boxops/_formulas/basics.py"
        file.write_text(file.read_text().replace("(side(x1, x2), side", f"({formula}, side"))
        if compiled:
            compileall.compile_dir(place, quiet=1, legacy=True)
            for source in list(place.rglob("*.py")):
                source.unlink()
        path = shutil.make_archive(place, "zip", place) if zipped else str(place)
        code = f"import sys; sys.path.insert(0, {path!r}); import boxops\n"
        code += "print(boxops.box_area([0, 0, 2, 3]))"
        for start in "", NO_COMPILING:
            assert run(start + code, NUMBA_CACHE_DIR=tmp_path / "cache") == ["6.0", "9.0"][version]


def test_importing_loads_nothing_heavy():
    code = "import sys, boxops; print({'numba', 'torch', 'jax', 'matplotlib'} & set(sys.modules))"
    assert run(code) == "set()"


READ_ONLY = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError("read-only file system")
sys.addaudithook(refuse)
"""


@pytest.mark.slow
def test_a_read_only_system_compiles_or_uses_a_baked_cache(tmp_path):
    # A processor for which the checkout has no kernels.
    where = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run(READ_ONLY + NMS, **where) == "[1]"
    assert not list(tmp_path.iterdir())
    run(NMS, **where)
    assert run(READ_ONLY + NO_COMPILING + NMS, **where) == "[1]"


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data[:900] + bytes(50) + data[950:]]
)
@pytest.mark.slow
def test_a_damaged_cache_is_mended(tmp_path, damage):
    run(NMS, NUMBA_CACHE_DIR=tmp_path)
    (file,) = tmp_path.rglob("*.kernel")
    file.write_bytes(damage(file.read_bytes()))
    assert run(NMS, NUMBA_CACHE_DIR=tmp_path) == "[1]"
    assert run(NO_COMPILING + NMS, NUMBA_CACHE_DIR=tmp_path) == "[1]"


@pytest.mark.slow
def test_after_warmup_no_process_compiles():
    boxops.warmup()
    code = """
from tests import calls, test_processes
for function in calls.ALL:
    for dtype in "fd":
        function(*calls.arguments(function, lambda array: array.astype(dtype)))
print(len(test_processes.large_jobs(0)))
"""
    assert run(NO_COMPILING + code) == "9"


LONG_CALLS = """
    pile = numpy.random.default_rng(0).random((300_000, 4), "f") * 100
    pile[:, 2:] += 900
    turned = boxops.box_convert(pile, "xyxy", "cxcywhr")
    calls = [
        lambda n: boxops.weighted_boxes_fusion([pile[:n]], [pile[:n, 2]], [[0] * n], None, 0.999),
        lambda n: boxops.nms(turned[:n], pile[:n, 2], 0.9999999, fmt="cxcywhr"),
        lambda n: boxops.soft_nms(pile[:n], pile[:n, 2], sigma=1e9),
        lambda n: boxops.matrix_nms(pile[:n], pile[:n, 2]),
        lambda n: boxops.assign_anchor_to_bbox(pile[:n], pile[:n]),
        lambda n: boxops.match_max_iou([pile[:n]] * 2, pile[:n], 0.5, 0.5),
        lambda n: boxops.overlapping_pairs(pile[:n], pile[:n], 0.99),
        lambda n: boxops.match_atss(pile[: n // 10], pile[:n], [n], top_k=n),
        lambda n: boxops.box_iou(turned[: n // 10], turned[: n // 10], "cxcywhr"),
    ]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.slow
def test_ctrl_c_stops_calls_that_would_take_minutes(count):
    code = f"""
    import signal, numpy, boxops
    {LONG_CALLS}
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for call in calls:
        call(3000)  # so that no compiling is left to interrupt
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            call(300_000)
        except KeyboardInterrupt as stop:
            print(type(stop).__name__)
    """
    assert run(code, OMP_NUM_THREADS=count).split() == ["KeyboardInterrupt"] * 9
