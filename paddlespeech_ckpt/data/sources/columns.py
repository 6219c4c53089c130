"""Which column of a listing has which role."""

import functools
import re

from ...text.normal_form import normalise
from .rules import Role, Rules, TimeUnit

# Each role's names, the preferred one first.
_NAMES_OF_READING_1: dict[Role, tuple[str, ...]] = {
    "audio": (
        *("audio", "audio_filepath", "audio_path", "audio_file", "wav", "wav_path"),
        *("wav_filename", "feat", "path", "file_path", "filepath", "file", "file_name", "filename"),
    ),
    "text": ("text", "txt", "sentence", "transcript", "transcription", "normalized_text"),
    "id": ("id", "utt", "key", "utt_id", "utterance_id"),
    "speaker": ("speaker", "speaker_id", "utt2spk", "spk", "spk_id", "client_id"),
    "language": ("language", "lang", "locale"),
    "start": ("start", "offset"),
    "duration": ("duration", "feat_shape"),
    "end": ("end",),
    "phones": ("phones",),
    "durations": ("durations",),
}
_UNIT_ENDINGS: dict[str, TimeUnit] = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("sample", "samples"), "samples"),
}


def _with_units(*names: str) -> tuple[str, ...]:
    return (*names, *(f"{name}_{ending}" for name in names for ending in _UNIT_ENDINGS))


_LATER_NAMES: dict[Role, tuple[str, ...]] = {
    "audio": ("audio_filename", "audio_file_name", "audio_file_path", "wav_file", "wav_filepath"),
    "text": (
        *("wrd", "words", "text_normalized", "normalised_text", "normalized_transcription"),
        *("raw_text", "raw_transcription", "text_original", "original_text", "transcripts"),
    ),
    "text_file": ("text_filepath", "text_path", "text_file"),
    "id": ("uttid", "utt_name", "segment_id"),
    "speaker": ("speaker_name", "spk_name", "spkid", "speakerid"),
    "language": ("source_lang",),
    "start": _with_units("start", "offset", "begin", "start_time", "begin_time"),
    "end": _with_units("end", "stop", "end_time", "stop_time"),
    "duration": _with_units("duration"),
    "channel": ("channel", "channel_selector", "channel_id"),
}
_NAMES = {
    role: _NAMES_OF_READING_1.get(role, ()) + _LATER_NAMES.get(role, ())
    for role in _NAMES_OF_READING_1 | _LATER_NAMES
}
# Elsewhere these words mean other things, such as a web site and a class.
_FUNASR_NAMES: dict[Role, str] = {"audio": "source", "text": "target"}


def tidy_name(name: str, reading: int = 2) -> str:
    """Return a column's name in the form of the known names: "Start (ms)" is `start_ms`."""
    name = normalise(name, 1).lower()
    return re.sub(r"[ -]", "_", name) if reading == 1 else re.sub(r"\W+", "_", name).strip("_")


def unit_in_name(name: str) -> TimeUnit | None:
    """Return the unit that a name such as `start_ms` states."""
    return _UNIT_ENDINGS.get(tidy_name(name).rpartition("_")[2])


def roles_among(names: tuple[str, ...], rules: Rules) -> dict[Role, str]:
    """For each role, return the name under which a row with these `names` holds it."""
    return _roles_among(names, rules.reading, tuple(rules.columns.items()))


@functools.lru_cache(maxsize=64)
def _roles_among(
    names: tuple[str, ...], reading: int, chosen: tuple[tuple[Role, int | str | None], ...]
) -> dict[Role, str]:
    by_tidy_name = {tidy_name(name, reading): name for name in reversed(names)}
    settled: dict[Role, str] = {}
    for role, column in chosen:
        if isinstance(column, int) and column <= len(names):
            settled[role] = names[column - 1]
        elif isinstance(column, str) and tidy_name(column, reading) in by_tidy_name:
            settled[role] = by_tidy_name[tidy_name(column, reading)]
    free = {tidy: name for tidy, name in by_tidy_name.items() if name not in settled.values()}
    is_funasr = {"key", "source", "target"} <= by_tidy_name.keys()
    roles: dict[Role, str] = {}
    for role, known in (_NAMES_OF_READING_1 if reading == 1 else _NAMES).items():
        if is_funasr and role in _FUNASR_NAMES:
            known += (_FUNASR_NAMES[role],)
        found = [free[name] for name in known if name in free]
        if found and role not in dict(chosen):
            roles[role] = found[0]
    return roles | settled
