"""Time and memory of recording and reading. Usage: python -m tests.benchmarks.runs [FRAMES]"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.recorder import Recorder
from cell.runs.recording import Recording


def record(path, count):
    grey = np.linspace(60, 200, 640) + np.random.default_rng(0).normal(0, 2, (480, 640))
    frame = Frame(grey.astype(np.uint8), 0.0, Lens(640, 480, 600, 600, 320, 240), Pose.identity(), joints=np.zeros(6))
    with Recorder(path) as recorder:
        for index in range(count):
            recorder.add(replace(frame, time=index / 30))
            recorder.add_result({"frame": index, "parts": []})
            yield


def read(path, _):
    started = time.process_time()
    recording = Recording(path)
    print(f"open: {time.process_time() - started:.2f} s")
    yield from zip(recording, recording.results(), strict=True)


def measure(steps, name, count):
    def peak_mb():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    next(steps)
    started, first_peak = time.process_time(), peak_mb()
    for _ in steps:
        pass
    each_ms = (time.process_time() - started) / (count - 1) * 1000
    print(
        f"{name}: {each_ms:.2f} CPU ms a frame; peak {first_peak:.0f} MB at the first, {peak_mb():.0f} MB at the last"
    )


def main(count="10000", task=None, path=None):
    if task:
        measure({"record": record, "read": read}[task](Path(path), int(count)), task, int(count))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.mcap")
        for task in ("record", "read"):  # each in its own process, for its own peak
            subprocess.run([sys.executable, __file__, count, task, path], check=True)
        print(f"size: {path.stat().st_size / int(count) / 1000:.0f} kB a frame")


if __name__ == "__main__":
    main(*sys.argv[1:])
