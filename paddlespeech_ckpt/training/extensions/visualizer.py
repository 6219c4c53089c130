"""Writes what is reported to a VisualDL record file."""

import math
import os
import struct
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from ..media import Picture, Sound
from .dashboard import FINAL, Dashboard, Setting, Value, is_resumable

if TYPE_CHECKING:
    from ..trainer import Trainer

_LENGTH = struct.Struct("<Q")  # precedes each record
# The table of hyperparameters looks a name up as a path, and finds nothing for these characters.
_TABLE_NAME = str.maketrans(".[]", "/()")
_UNUSED_FIELD = b"\x7a"  # Protobuf's key of field 15, with a length. Readers pass over it.


class VisualDL(Dashboard):
    """Writes each step's numbers, texts and media, or each row of `averages`, on rank zero.

    The records are VisualDL's own, but its LogWriter is not used: it buffers them for
    minutes, and cannot remove the steps that a resumed run repeats.
    """

    default_name = "visualdl"

    def begin(self, trainer: "Trainer") -> None:
        from visualdl.component import base_component  # slow to import, so on rank zero alone

        self._components = base_component
        name = "run" if is_resumable(trainer) else time.time_ns()
        self.path = self.logdir / f"vdlrecords.{name}.log"
        self.rewind(trainer)

    def entries(self, file: BinaryIO) -> Iterator[tuple[float, bytes]]:
        from google.protobuf.message import DecodeError

        size = os.fstat(file.fileno()).st_size
        while len(head := file.read(_LENGTH.size)) == _LENGTH.size:
            (length,) = _LENGTH.unpack(head)
            if length > size - file.tell():
                return
            try:
                value = self._components.Record.FromString(data := file.read(length)).values[0]
            except (DecodeError, IndexError):
                return
            is_final = self._has_final_scores and value.tag.startswith(FINAL)
            is_written_again = is_final or value.HasField("hparam")
            yield math.inf if is_written_again else value.id, head + data

    def withdrawn(self, entry: bytes) -> bytes:
        """A record of the same length that shows nothing.

        A running server goes on reading at the byte where it stopped. If the file became shorter,
        the server would miss the next points, or begin in the middle of a record.
        """
        record = self._components.Record
        blank = record(values=[record.Value(tag="-", meta_data={})]).SerializeToString()
        head = entry[: _LENGTH.size] + blank + _UNUSED_FIELD
        size = len(entry) - len(head) - 4
        if size < 0:  # No record of ours is so short.
            return entry
        # The size as a varint that always has four bytes.
        varint = [size & 127 | 128, size >> 7 & 127 | 128, size >> 14 & 127 | 128, size >> 21]
        return head + bytes(varint) + bytes(size)

    def encode(self, name: str, value: Value, step: int) -> bytes:
        tag = name.replace("%", "_percent")  # VisualDL uses % for the slash
        if isinstance(value, str):
            return _framed(self._components.text(tag, value, step, _milliseconds()))
        if isinstance(value, Picture):
            return _framed(self._components.image(tag, value.pixels, step, _milliseconds()))
        if isinstance(value, Sound):
            record = self._components.Record
            audio = record.Audio(
                sample_rate=value.sample_rate,
                num_channels=1,
                encoded_audio_string=value.wav,
                content_type="audio/wav",
            )
            entry = record.Value(id=step, tag=tag, timestamp=_milliseconds(), audio=audio)
            return _framed(record(values=[entry]))
        return _framed(self._components.scalar(tag, value, step, _milliseconds()))

    def encode_settings(self, settings: dict[str, Setting], metrics: list[str]) -> bytes:
        named = {name.translate(_TABLE_NAME): value for name, value in settings.items()}
        return _framed(self._components.hparam("run", named, metrics, _milliseconds()))


def _framed(record: Any) -> bytes:
    data = record.SerializeToString()
    return _LENGTH.pack(len(data)) + data


def _milliseconds() -> int:
    return round(time.time() * 1000)
