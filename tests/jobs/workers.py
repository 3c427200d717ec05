"""A task for other processes, which import it from here."""

import os

from cell.jobs.replay import Replayed


def fragile(path):
    if path.name == "kills-always" or (path.name == "kills-once" and not path.exists()):
        path.touch()
        os._exit(1)
    return Replayed(path, 0)
