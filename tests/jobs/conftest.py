from tests.jobs.shared import demo, here  # noqa: F401
