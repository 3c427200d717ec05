import os

from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# No deadline, because a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

COMPILING = ("app", "jobs", "features", "mixture", "finding", "learning", "test_manual.py")


def pytest_collection_modifyitems(items):
    """Keep together the tests that learn and find. One worker compiles their kernels while another does the rest."""
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(COMPILING))
