import gc
import os

import pytest
from hypothesis import settings

# Each worker has one core. And glibc is to keep the memory of large arrays: fetching it anew takes 7% of the time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 << 20))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(512 << 20))
os.environ.setdefault("MALLOC_TOP_PAD_", str(64 << 20))
gc.set_threshold(20_000)  # as the command does

# No deadline, because a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

COMPILING = ("test_manual.py", "app", "jobs", "features", "mixture", "finding", "learning", "carving", "inspection")
QUICK = ("cues", "core", "estimation", "geometry", "runs/test_importing.py", "runs/test_lenses.py")
LAST = "station/test_picking.py"
SLOW = (
    *(f"app/console/test_{name}.py" for name in ("page", "panels", "teaching", "inspecting")),
    *(f"jobs/test_{name}.py" for name in ("live", "continuing", "replay", "fixed_cameras", "calibrate")),
    *(f"app/test_{name}.py" for name in ("learn", "inspect", "pick")),
    *(f"station/test_{name}.py" for name in ("picking", "station")),
    *(f"learning/test_{name}.py" for name in ("learner", "merging")),
    "app/serve/test_programs.py",
    "app/console/test_server.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep together the tests that learn and find. One worker compiles their kernels while another does the rest.

    The manual comes first, so that its demo compiles them before any browser is open. The first worker is
    dealt half of the tests by count, so quick ones fill its half. That keeps the other busy until the kernels are
    there: if it came to picking sooner, it would compile them too.
    """
    items.sort(key=_rank)
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")


def _rank(item):
    name = item.nodeid.removeprefix("tests/")
    first = COMPILING + QUICK
    rest = len(first) + name.startswith(LAST)
    return next((rank for rank, start in enumerate(first) if name.startswith(start)), rest)


def pytest_collection_finish():
    """Spare the garbage collector all that the imports have made."""
    gc.freeze()
