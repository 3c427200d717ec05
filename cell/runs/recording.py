"""Reading a recording, whole or cut short."""

import json
import os
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Attachment, Chunk, Message, Metadata, Statistics
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC
from typing_extensions import override
from zstandard import ZstdError, frame_content_size

from cell.core.claims import note_input
from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.runs import messages
from cell.runs.source import Job, Run

MAX_RECORD_BYTES = 1 << 30
_RECORD_HEAD = struct.Struct("<BQ")
_INDEX_HEAD = struct.Struct("<HIQ")  # the channel, the index's length, and its first message's time
_AFTER_A_CHUNK = frozenset({Opcode.CHUNK, Opcode.MESSAGE_INDEX, Opcode.ATTACHMENT, Opcode.DATA_END})
_SUMMARY = frozenset({Opcode.SCHEMA, Opcode.CHANNEL, Opcode.STATISTICS})
_SUCCESSORS: dict[int | None, Set[int]] = {
    None: {Opcode.HEADER},
    Opcode.HEADER: {Opcode.METADATA},
    Opcode.METADATA: _AFTER_A_CHUNK - {Opcode.MESSAGE_INDEX} | {Opcode.SCHEMA},
    Opcode.ATTACHMENT: _AFTER_A_CHUNK - {Opcode.MESSAGE_INDEX} | {Opcode.SCHEMA},
    Opcode.CHUNK: _AFTER_A_CHUNK,
    Opcode.MESSAGE_INDEX: _AFTER_A_CHUNK,
    Opcode.CHANNEL: _SUMMARY | {Opcode.DATA_END},  # with no chunk to hold them, mcap 1.7 writes the channels bare
}
"""The records that may follow each, up to the summary."""
_ONE_A_CHUNK = (messages.FRAME, messages.RESULTS)
_DAMAGE = (
    McapError,
    ZstdError,
    DecodeError,
    zlib.error,
    struct.error,
    LookupError,
    OverflowError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Result:
    """What the recorded job made of the frame with this index; `time` is the latest frame's when it was stored."""

    frame: int
    time: float
    values: dict[str, Any]


@dataclass(frozen=True)
class Traffic:
    """Bytes on the serial line: `sent` to the arm, or received from it."""

    time: float
    sent: bool
    data: bytes


class Recording(Run):
    """An MCAP file that a `Recorder` wrote. It holds no file open, and any thread may read.

    A file that was cut short has no summary, so opening steps over the records' heads instead, and notes which
    chunks hold what. Each frame has a chunk to itself. No checksum covers those heads, so a frame must itself bear
    the stamp under which it was noted, and a number that shows no earlier frame to be missing.
    """

    def __init__(self, path: Path | str) -> None:
        self.path, self.complete = Path(path), False
        note_input(self.path)
        self.stamps = array("Q")
        """Each frame's Unix time in nanoseconds. Format 1 has the frame's own time here."""
        self._chunks, self._attachments = array("q"), array("q")
        self._chunks_of = {channel: array("q") for channel in messages.CHANNELS.values()}
        with self._reading() as file:
            header = self._survey(file)
            if not header:
                raise InputError(
                    f"{path} was cut short before its first frame, or is no robot-cell recording. "
                    "Another program's run must be saved as images and poses, for `cell import`."
                )
            if (version := int(header["format_version"])) > messages.FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}; this release reads up to {messages.FORMAT_VERSION}. "
                    "Upgrade robot-cell."
                )
            if (crc := messages.checksum(header["about"])) != header.get("crc32", crc):
                raise ValueError("altered header")
            self.about: dict[str, Any] = json.loads(header["about"])
            self.job = Job(**self.about["job"]) if self.about["job"] else None
            self.table_z, self.settings = self.about["table_z"], self.about["settings"]
            self.calibration = self.about["calibration"]

    def __len__(self) -> int:
        return len(self._holding(messages.FRAME))

    @property
    def seconds(self) -> float:
        """From the first frame to the last. In format 1, time fell back where a scan was continued."""
        return sum(max(later - earlier, 0) for earlier, later in pairwise(self.stamps)) / 1e9

    @cached_property
    def epoch(self) -> int:
        """The Unix time, in nanoseconds, at which the frames' clock read zero."""
        return self.stamps[0] - messages.nanoseconds(self[0].time) if len(self) else 0

    @override
    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "seconds": self.seconds,
            "job": self.job.name if self.job else None,
            "options": self.job.options if self.job else {},
            "table_z": self.table_z,
            "results": len(self._holding(messages.RESULTS)),
            "attachments": list(self.attachments()),
        }

    def results(self, *, newest_first: bool = False) -> Iterator[Result]:
        """All that the job stored with `add_result`."""
        # A result whose own index is damaged would go missing unnoticed, so all chunks without a frame are read.
        offsets = sorted(set(self._chunks) - set(self._holding(messages.FRAME)), reverse=newest_first)
        for message in self._messages(messages.RESULTS, offsets):
            yield Result(message.sequence, self._time_of(message), json.loads(message.data))

    def serial(self) -> Iterator[Traffic]:
        """The bytes that went to the arm and came from it, in order."""
        for message in self._messages(messages.SERIAL, self._holding(messages.SERIAL)):
            yield Traffic(self._time_of(message), *messages.decode_serial(message.data))

    def attachments(self) -> dict[str, bytes]:
        """Attached files by name; of two with one name, the later. A name is the file's word, so not a safe path."""
        with self._reading() as file:
            found = (_attachment_at(file, offset) for offset in self._attachments)
            return {attachment.name: attachment.data for attachment in found}

    def chunks(self) -> Iterator[list[Message]]:
        """Every message, in the groups in which they were written."""
        return map(self._chunk_at, self._chunks)

    def _read(self, index: int) -> Frame:
        chunk = {message.channel_id: message for message in self._chunk_at(self._holding(messages.FRAME)[index])}
        with self._reading():
            image, frame = (chunk[messages.CHANNELS[topic]] for topic in (messages.IMAGE, messages.FRAME))
            if frame.sequence > index % len(self) or frame.log_time != self.stamps[index]:
                raise ValueError("misplaced frame")
            return messages.decode_frame(image.data, frame.data)

    def _time_of(self, message: Message) -> float:
        return (message.log_time - self.epoch) / 1e9

    def _holding(self, topic: str) -> "array[int]":
        return self._chunks_of[messages.CHANNELS[topic]]

    def _messages(self, topic: str, offsets: Iterable[int]) -> Iterator[Message]:
        for offset in offsets:
            yield from (message for message in self._chunk_at(offset) if message.channel_id == messages.CHANNELS[topic])

    def _chunk_at(self, offset: int) -> list[Message]:
        with self._reading() as file:
            chunk = Chunk.read(_record_at(file, offset))
            if chunk.compression != "zstd" or not 0 <= frame_content_size(chunk.data) <= MAX_RECORD_BYTES:
                raise ValueError("oversized chunk")
            return [record for record in breakup_chunk(chunk, validate_crc=True) if isinstance(record, Message)]

    def _survey(self, file: BinaryIO) -> dict[str, str] | None:
        """Index every whole record, and return the header."""
        header, size = None, os.fstat(file.fileno()).st_size
        if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
            return None
        for opcode, offset in _records(file, size):
            if opcode == Opcode.METADATA:
                metadata = Metadata.read(_record_at(file, offset))
                if metadata.name != messages.HEADER:
                    return None
                header = metadata.metadata
            elif opcode == Opcode.CHUNK:
                self._chunks.append(offset)
            elif opcode == Opcode.MESSAGE_INDEX:
                channel, _, stamp = _INDEX_HEAD.unpack(file.read(_INDEX_HEAD.size))
                if self._chunks[-1] in self._chunks_of[channel][-1:]:
                    raise ValueError("a chunk is indexed twice")
                self._chunks_of[channel].append(self._chunks[-1])
                if channel == messages.CHANNELS[messages.FRAME]:
                    self.stamps.append(stamp)
            elif opcode == Opcode.ATTACHMENT:
                self._attachments.append(offset)
            elif opcode == Opcode.STATISTICS:
                counts = Statistics.read(_record_at(file, offset)).channel_message_counts
                self.complete = all(
                    counts.get(messages.CHANNELS[topic], 0) == len(self._holding(topic)) for topic in _ONE_A_CHUNK
                )
        file.seek(size - len(MCAP0_MAGIC))
        was_closed = file.read() == MCAP0_MAGIC
        if header and was_closed and not self.complete:
            raise ValueError("records are missing")
        self.complete &= was_closed
        return header

    @contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"Cannot read the recording {self.path}: {error.strerror}. Check the path.") from error
        except _DAMAGE as error:
            raise InputError(f"The recording {self.path} is damaged. Restore it from a copy.") from error


def _records(file: BinaryIO, size: int) -> Iterator[tuple[int, int]]:
    """Each record's opcode and offset, up to the first that is cut or out of place. The file stands at its content."""
    previous, offset = None, file.tell()
    while len(head := file.read(_RECORD_HEAD.size)) == _RECORD_HEAD.size:
        opcode, length = _RECORD_HEAD.unpack(head)
        if opcode not in _SUCCESSORS.get(previous, _SUMMARY) or (end := offset + len(head) + length) > size:
            return
        yield opcode, offset
        previous, offset = opcode, file.seek(end)


def _attachment_at(file: BinaryIO, offset: int) -> Attachment:
    """The library does not check an attachment's checksum."""
    content = _content_at(file, offset)
    if zlib.crc32(memoryview(content)[:-4]) != int.from_bytes(content[-4:], "little"):
        raise ValueError("altered attachment")
    return Attachment.read(ReadDataStream(BytesIO(content)))


def _record_at(file: BinaryIO, offset: int) -> ReadDataStream:
    return ReadDataStream(BytesIO(_content_at(file, offset)))


def _content_at(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    _, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
    if length > MAX_RECORD_BYTES:
        raise ValueError("oversized record")
    return file.read(length)
