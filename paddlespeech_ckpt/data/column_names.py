"""The roles that a listing's columns may have, and the names by which they are known."""

import functools
import re
from typing import Literal

from ..text.normal_form import normalise

Role = Literal[
    "audio", "text", "id", "speaker", "language", "start", "end", "duration", "channel",
    "text_file", "phones", "durations",
]  # fmt: skip
TimeUnit = Literal["seconds", "milliseconds", "samples"]

EXTRA = "extra"  # A row may hold columns in an object under this key, where none gets a role.

_UNIT_ENDINGS: dict[str, TimeUnit] = {
    "s": "seconds", "sec": "seconds", "secs": "seconds", "seconds": "seconds",
    "ms": "milliseconds", "msec": "milliseconds", "milliseconds": "milliseconds",
    "sample": "samples", "samples": "samples",
}  # fmt: skip


def _with_units(*names: str) -> tuple[str, ...]:
    return (*names, *(f"{name}_{ending}" for name in names for ending in _UNIT_ENDINGS))


# Each role's names, the preferred one first.
NAMES: dict[Role, tuple[str, ...]] = {
    "audio": (
        "audio", "audio_filepath", "audio_path", "audio_file", "wav", "wav_path", "wav_filename",
        "feat", "path", "file_path", "filepath", "file", "file_name", "filename",
        "audio_filename", "audio_file_name", "audio_file_path", "wav_file", "wav_filepath",
    ),
    "text": (
        "text", "txt", "sentence", "transcript", "transcription", "normalized_text",
        "wrd", "words", "text_normalized", "normalised_text", "normalized_transcription",
        "raw_text", "raw_transcription", "text_original", "original_text", "transcripts",
    ),
    "id": ("id", "utt", "key", "utt_id", "utterance_id", "uttid", "utt_name", "segment_id"),
    "speaker": (
        "speaker", "speaker_id", "utt2spk", "spk", "spk_id", "client_id",
        "speaker_name", "spk_name", "spkid", "speakerid",
    ),
    "language": ("language", "lang", "locale", "source_lang"),
    "start": _with_units("start", "offset", "begin", "start_time", "begin_time"),
    "duration": ("duration", "feat_shape", *_with_units("duration")),
    "end": _with_units("end", "stop", "end_time", "stop_time"),
    "phones": ("phones",),
    "durations": ("durations",),
    "text_file": ("text_filepath", "text_path", "text_file"),
    "channel": ("channel", "channel_selector", "channel_id"),
}  # fmt: skip


def tidy_name(name: str) -> str:
    """Return a column's name in the form of the known names: "Start (ms)" is `start_ms`."""
    return re.sub(r"\W+", "_", normalise(name, "NFKC").lower()).strip("_")


@functools.lru_cache(maxsize=1024)
def may_have_role(name: str) -> bool:
    """Whether a reader could give a column of this name a role."""
    return any(tidy_name(name) in names for names in NAMES.values())


def unit_in_name(name: str) -> TimeUnit | None:
    """Return the unit that a name such as `start_ms` states."""
    return _UNIT_ENDINGS.get(tidy_name(name).rpartition("_")[2])
