"""Writes what is reported to TensorBoard's event files."""

import io
import time
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...extras import import_extra
from ..media import Picture, Sound
from .dashboard import Dashboard, Setting, Value, is_resumable

if TYPE_CHECKING:
    from ..trainer import Trainer


def import_events() -> ModuleType:
    """Return TensorBoard's module of events. Raises `InputError` if it is not installed."""
    return import_extra("tensorboard.compat.proto.event_pb2", "tensorboard", "TensorBoard's format")


class TensorBoard(Dashboard):
    """Like `VisualDL`, in TensorBoard's format. Each start of a run begins a new file."""

    default_name = "tensorboard"

    def begin(self, trainer: "Trainer") -> None:
        self._events = import_events()
        self.logdir.mkdir(parents=True, exist_ok=True)
        self.path = self.logdir / f"events.out.tfevents.{time.time_ns()}"
        self.append(self._event(file_version="brain.Event:2"))
        if is_resumable(trainer):
            first_step = trainer.first_step_for(self)
            # On this event, TensorBoard forgets what earlier files say of that step and later ones.
            self.append(self._event(step=first_step, session_log={"status": "START"}))

    def encode(self, name: str, value: Value, step: int) -> bytes:
        return self._event(step=step, summary={"value": [{"tag": name, **_fields_of(value)}]})

    def encode_settings(self, settings: dict[str, Setting], metrics: list[str]) -> bytes:
        from tensorboard.plugins.hparams import summary_v2 as hparams

        # Without a trial's name, runs with equal settings would share a row.
        return self._event(summary=hparams.hparams_pb(settings, trial_id=str(self.logdir)))

    def _event(self, **fields: Any) -> bytes:
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = self._events.Event(wall_time=time.time(), **fields)
        framed = io.BytesIO()
        RecordWriter(framed).write(event.SerializeToString())
        return framed.getvalue()


def _fields_of(value: Value) -> dict[str, Any]:
    """The fields of a `Summary.Value`."""
    if isinstance(value, str):
        text = {"dtype": "DT_STRING", "string_val": [value.encode(errors="backslashreplace")]}
        return {"tensor": text, "metadata": {"plugin_data": {"plugin_name": "text"}}}
    if isinstance(value, Picture):
        from PIL import Image

        image = Image.fromarray(value.pixels)
        png = io.BytesIO()
        image.save(png, "PNG")
        size = {"width": image.width, "height": image.height}
        return {"image": {"encoded_image_string": png.getvalue(), **size}}
    if isinstance(value, Sound):
        wav = {"encoded_audio_string": value.wav, "content_type": "audio/wav"}
        return {"audio": {"sample_rate": value.sample_rate, "num_channels": 1, **wav}}
    return {"simple_value": value}
