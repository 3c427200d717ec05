"""Time and peak memory of `cell replay`: `python -m tests.benchmarks.replay`. It needs 1 GB of disk."""

import os
import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from cell.finding.tracker import Tracker
from cell.jobs.attachments import attach_models, attached_models
from cell.jobs.find import each_frame
from cell.jobs.lines import found_line
from cell.runs.recorder import Recorder
from cell.runs.recording import Recording

shipped = Recording(Path(__file__).parents[2] / "recordings" / "slide.mcap")
models, frames = attached_models(shipped), list(shipped)
for count in (1000, 10_000):
    with TemporaryDirectory() as folder:
        to_and_fro = (replace(one, time=i / 30) for i, one in enumerate(islice(cycle(frames + frames[::-1]), count)))
        with Recorder(Path(folder, "long.mcap"), shipped.job, table_z=shipped.table_z) as recorder:
            attach_models(recorder, models)
            for found in each_frame(Tracker(models, shipped.table_z).update, to_and_fro, None):
                recorder.add(found.frame)
                recorder.add_result(found_line(found))
        _, _, used = os.wait4(
            os.posix_spawn(sys.executable, [sys.executable, "-m", "cell", "replay", folder], os.environ), 0
        )
        print(f"{count} frames: {used.ru_utime + used.ru_stime:.1f} CPU s, {used.ru_maxrss / 1024:.0f} MB", flush=True)
