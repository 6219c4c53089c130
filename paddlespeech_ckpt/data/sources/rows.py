"""What all formats share: numbered lines, and a row turned into an utterance."""

import functools
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...audio.io import SUFFIXES, open_audio
from ...errors import InputError, abridge
from ...files import native_path, read_lines
from ...text.normal_form import as_written, normalise
from ..column_names import EXTRA, Role
from ..extra import PHONE_COLUMNS, extra_of
from ..utterance import Utterance
from .columns import roles_among
from .rules import Rules
from .values import as_channel, as_text, as_time

Lines = Iterator[tuple[int, str]]
Row = Mapping[str, Any]

_ENCODING_CURE = (
    "Its encoding is uncertain: set data.encoding to the right one (gbk for Chinese Windows, "
    "cp1252 for Western), or save the file as UTF-8."
)
_DATA_ROOT = re.compile(r"^(\{data_(root|folder)\}|\$data_(root|folder))/")  # SpeechBrain's
_NEMO_AUDIO = "audio_filepath"


def all_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines of a listing, blank ones too."""
    return read_lines(path, encoding, _ENCODING_CURE)


def listing_lines(path: Path, encoding: str | None) -> Lines:
    """The lines that are not blank, with their numbers."""
    for number, line in enumerate(all_lines(path, encoding), 1):
        line = line.lstrip("\ufeff").rstrip("\n")
        if line.strip().strip("\x1a"):
            yield number, line


def text_of_file(path: Path, encoding: str | None) -> str:
    """Return a transcript that has a file of its own, as one line."""
    return " ".join(line for _, line in listing_lines(path, encoding))


def listed_path(written: str, suffix: str = "") -> str:
    """Convert a path in a listing for the system. `suffix` completes a name that lacks one."""
    path = written.replace("\\", "/")
    if path.startswith(("{", "$")):
        path = _DATA_ROOT.sub("", path)
    if suffix and not path.lower().endswith(SUFFIXES):
        path += suffix
    return native_path(path)


def other_columns(row: Row, roles: Mapping[Role, str]) -> dict[str, Any]:
    """Return the columns of `row` that have a name, and none of the `roles`."""
    taken = roles.values()
    others = {name: value for name, value in row.items() if name not in taken}
    if isinstance(others.get(EXTRA), dict):
        others |= others.pop(EXTRA)
    return {
        name.strip(): value
        for name, value in others.items()
        if name.strip() not in ("", *PHONE_COLUMNS)
    }


class RowReader:
    """Turns the rows of one file into utterances.

    Args:
        source: The file that holds the rows.
        audio_folder: Where relative paths start. Default: the folder of `source`.
        rules: How to read the rows.
        suffix: What to add to an audio name that has no suffix.
    """

    def __init__(
        self,
        source: Path,
        audio_folder: Path | None = None,
        rules: Rules | None = None,
        suffix: str = "",
    ) -> None:
        self._source = str(source)
        self._folder = os.path.join(audio_folder or source.parent, "")
        self._rules = rules or Rules()
        self._suffix = suffix
        self._rate_of = functools.cache(_sample_rate)
        self.roles_by_names: dict[tuple[str, ...], dict[Role, str]] = {}  # of the rows so far

    def __call__(self, row: Row, line: int) -> Utterance:
        names = tuple(row)
        roles = self.roles_by_names.get(names)
        if roles is None:
            roles = self.roles_by_names[names] = roles_among(names, self._rules)
        if "audio" not in roles:
            raise InputError(
                f"{self._source}:{line}: no key names the audio file; there are only "
                f"{abridge(names)}. Add 'audio', or set data.columns.audio to one of them."
            )
        values = {role: row[name] for role, name in roles.items()}
        others = other_columns(row, roles) if len(row) > len(roles) else {}
        try:
            return self._utterance(values, others, line, is_nemo=roles["audio"] == _NEMO_AUDIO)
        except UnicodeError:
            raise InputError(f"{self._source}:{line}: the path is not valid Unicode.") from None
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self._source}:{line}: {error}") from None

    def _utterance(
        self, values: dict[Role, Any], others: Row, line: int, is_nemo: bool
    ) -> Utterance:
        written = as_text(values["audio"], "audio").strip()
        path = listed_path(written, self._suffix)
        if not path.startswith("/"):
            path = self._folder + path
        start, duration = self._times(values, path)
        if is_nemo:
            # NeMo reads `duration` seconds even without an offset, and takes 0 for "to the end".
            duration = duration or None
            start = start or (0.0 if duration else None)
        channel = as_channel(values["channel"]) if "channel" in values else None
        name = normalise(as_text(values.get("id"), "id"))
        if not name:
            name = unicodedata.normalize("NFC", written) + (f"@{start:.3f}" if start else "")
            if channel is not None:
                name += f"#{channel}"
        speaker = normalise(as_text(values.get("speaker"), "speaker"))
        if speaker.removesuffix(".0").isdecimal():
            speaker = speaker.removesuffix(".0")  # pandas writes whole numbers so beside a gap
        if "phones" in values or "durations" in values:
            others = {**_phone_columns(values), **others}
        return Utterance(
            name,
            path,
            normalise(self._text(values)),
            sys.intern(speaker) or None,
            start,
            duration,
            extra_of(others),
            self._source,
            line,
            language=_language(values.get("language")),
            channel=channel,
        )

    def _text(self, values: dict[Role, Any]) -> str:
        text = as_text(values.get("text"), "text")
        if text:
            return text
        file = as_text(values.get("text_file"), "text_file").strip()
        if not file:
            return ""
        path = Path(self._folder, listed_path(file))
        if not os.path.exists(path):  # The audio may have a folder of its own, such as wavs.
            path = Path(self._source).parent / listed_path(file)
        return text_of_file(path, self._rules.encoding)

    def _times(self, values: dict[Role, Any], path: str) -> tuple[float | None, float | None]:
        """Return the start and the duration in seconds."""
        unit = self._rules.time_unit
        per_second = 1
        if unit == "milliseconds":
            per_second = 1000
        elif unit == "samples":
            per_second = self._rate_of(path)
        start = as_time(values.get("start"), "start", per_second)
        duration = as_time(values.get("duration"), "duration", per_second)
        end = as_time(values.get("end"), "end", per_second)
        if end is None:
            return start, duration
        start = start or 0.0
        if unit == "samples" and end == start:  # SpeechBrain's way to say "up to the file's end"
            return start or None, None
        return start, max(0.0, round(end - start, 6))


def _sample_rate(path: str) -> int:
    try:
        with open_audio(path) as file:
            return file.rate
    except InputError:
        return 16000  # Any rate will do, because screening drops this file and says why.


def _language(value: Any) -> str | None:
    """Most models ignore the language, so a value that is not text is no reason to refuse a row."""
    return sys.intern(value.strip()) or None if isinstance(value, str) else None


def _phone_columns(values: Mapping[Role, Any]) -> dict[str, Any]:
    def listed(role: Role) -> list[Any]:
        value = values.get(role)
        return value if isinstance(value, list) else as_text(value, role).split()

    extra = {
        "phones": [as_written(str(phone)) for phone in listed("phones")],
        "durations": [as_time(seconds, "durations") or 0.0 for seconds in listed("durations")],
    }
    return {role: items for role, items in extra.items() if items}
