"""Writing a recording as a run goes."""

import os
import threading
import time as clock
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO, Self, cast

from mcap.writer import Writer

from cell.core.errors import CellError, InputError
from cell.geometry.frame import Frame
from cell.runs import messages
from cell.runs.recording import Recording
from cell.runs.source import Job

SERIAL_FLUSH_SECONDS = 0.5


class Recorder:
    """Writes an MCAP file. Once `add` returns, the frame survives the death of the process. Any thread may call.

    `settings`, `calibration` and the job's options are JSON values; arrays, poses, paths and dataclasses become such.
    An existing file is refused, unless it is to be overwritten or resumed. A resumed recording keeps its own job,
    table, settings and calibration.
    """

    def __init__(
        self,
        path: Path | str,
        job: Job | None = None,
        *,
        table_z: float | None = None,
        settings: Any = None,
        calibration: Any = None,
        overwrite: bool = False,
        resume: bool = False,
    ) -> None:
        self.path, self.frames = Path(path), 0
        self._lock, self._time, self._flushed_at = threading.Lock(), 0.0, clock.monotonic()
        self._traffic: deque[tuple[float, bool, bytes]] = deque()
        earlier = Recording(self.path) if resume else None
        about = {"job": job, "table_z": table_z, "settings": settings, "calibration": calibration}
        about_json = messages.to_json(earlier.about if earlier else about).decode()
        # MCAP's index cannot be reopened, so a resumed recording is a copy that takes the original's place.
        target = self.path.with_name(f".{uuid.uuid4().hex}.part") if earlier else self.path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._file = _MovableFile(target.open("wb" if overwrite else "xb"))
        except OSError as error:
            if target.is_file() and not overwrite:
                raise InputError(f"{path} exists already. Choose another name, or pass --overwrite.") from error
            raise CellError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
        self._writer = Writer(cast(BinaryIO, self._file), chunk_size=1 << 40)  # only `flush` ends a chunk
        try:
            with self._writing():
                self._start(about_json)
                if earlier:
                    self._copy(earlier)
                    self._file.move_to(self.path)
        except BaseException:
            self._abandon()
            target.unlink(missing_ok=True)
            raise

    def add(self, frame: Frame) -> int:
        """Store a frame exactly, and return its index."""
        encoded = list(messages.encode_frame(frame))
        with self._writing():
            self._time = frame.time
            for topic, data in encoded:
                self._put(topic, data, frame.time, self.frames)
            self._flush()
            self.frames += 1
            return self.frames - 1

    def add_result(self, values: Mapping[str, Any], frame: int | None = None) -> None:
        """Store what the job made of the frame with that index: by default, of the latest."""
        encoded = [(messages.RESULTS, messages.to_json(values)), *messages.encode_sightings(self._time, values)]
        with self._writing():
            for topic, data in encoded:
                self._put(topic, data, self._time, max(self.frames - 1, 0) if frame is None else frame)
            self._flush()

    def add_serial(self, data: bytes, *, sent: bool, time: float | None = None) -> None:
        """Store bytes that went to the arm or came from it.

        A stop command passes through here, so this never raises, and never waits for another thread's write.
        """
        if not self._file.closed:
            self._traffic.append((self._time if time is None else time, sent, bytes(data)))
        if clock.monotonic() - self._flushed_at > SERIAL_FLUSH_SECONDS and not self._lock.locked():
            with suppress(CellError), self._writing():
                self._flush()

    def attach(self, name: str, data: bytes) -> None:
        """Store a file, such as a model that the job used or made."""
        with self._writing():
            self._put_attachment(name, data)
            self._flush()

    def close(self) -> None:
        if not self._file.closed:
            with self._writing():
                self._flush()
                self._writer.finish()
                self._sync()
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, about_json: str) -> None:
        self._writer.start(library="robot-cell")
        header = {"format_version": str(messages.FORMAT_VERSION), "about": about_json}
        header["crc32"] = messages.checksum(about_json)
        self._writer.add_metadata(messages.HEADER, header)
        for topic, kind in messages.TOPICS.items():
            schema = self._writer.register_schema(*messages.schema_of(topic))
            self._writer.register_channel(topic, "protobuf" if kind else "json", schema)
        self._flush()

    def _copy(self, earlier: Recording) -> None:
        for name, data in earlier.attachments().items():
            self._put_attachment(name, data)
        for chunk in earlier.chunks():
            for message in chunk:
                stamp = message.log_time
                self._writer.add_message(message.channel_id, stamp, message.data, stamp, message.sequence)
            self._writer.flush()
        self.frames = len(earlier)
        self._time = earlier[-1].time if len(earlier) else 0.0
        self._sync()

    def _put(self, topic: str, data: bytes, time: float, index: int) -> None:
        stamp = messages.nanoseconds(time)
        self._writer.add_message(messages.CHANNELS[topic], stamp, data, stamp, index)

    def _put_attachment(self, name: str, data: bytes) -> None:
        self._writer.add_attachment(0, messages.nanoseconds(self._time), name, "application/octet-stream", data)

    def _flush(self) -> None:
        while self._traffic:
            time, sent, data = self._traffic.popleft()
            self._put(messages.SERIAL, messages.encode_serial(time, sent, data), time, self.frames)
        self._writer.flush()
        self._file.flush()
        self._flushed_at = clock.monotonic()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def _abandon(self) -> None:
        with suppress(OSError):
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a write that failed or was interrupted, nothing more is written: the file reads as cut short."""
        with self._lock:
            kept = f"Its {self.frames} finished frames are safe. Make room on the disk, then continue."
            if self._file.closed:
                raise CellError(f"The recording {self.path} is closed, or a write to it failed. {kept}")
            try:
                yield
            except OSError as error:
                self._abandon()
                raise CellError(f"Cannot write {self.path}: {error.strerror}. {kept}") from error
            except KeyboardInterrupt:
                self._abandon()
                raise


class _MovableFile:
    """An open file that can be renamed, which Windows allows only while it is closed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def move_to(self, path: Path) -> None:
        self._file.close()
        self._file = Path(self._file.name).replace(path).open("ab")
