"""PaddleSpeech's grammar for profiling: `key=value;key=value`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError, suggest

_TRACE_OPTIONS = {"state", "tracer_option", "profile_path"}
_TRUE = ("true", "t", "yes", "1")
_FALSE = ("false", "f", "no", "0")


@dataclass(frozen=True)
class ProfilerOptions:
    batch_range: tuple[int, int] = (10, 20)
    state: str = "All"
    sorted_key: str = "total"
    tracer_option: str = "Default"
    profile_path: Path | None = None
    exit_on_finished: bool = True
    timer_only: bool = True

    @classmethod
    def parse(cls, text: str) -> "ProfilerOptions":
        values = {}
        for item in filter(str.strip, text.split(";")):
            key, _, value = (part.strip() for part in item.partition("="))
            key = key.replace(" ", "")
            if key not in _PARSERS:
                raise InputError(f"profiler options: unknown key '{key}'. {suggest(key, _PARSERS)}")
            try:
                values[key] = _PARSERS[key](value)
            except ValueError as error:
                raise InputError(f"profiler options: {key}={value} is invalid. {error}") from None
        # These options describe a trace, so giving one asks for a trace.
        values.setdefault("timer_only", not values.keys() & _TRACE_OPTIONS)
        return cls(**values)


def _one_of(text: str, choices: Iterable[str]) -> str:
    for choice in choices:
        if choice.lower() == text.replace(" ", "").lower():
            return choice
    raise ValueError(suggest(text, choices))


def _flag(text: str) -> bool:
    return _one_of(text, (*_TRUE, *_FALSE)) in _TRUE


def _range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\[?(\d+),(\d+)\]?", text.replace(" ", ""))
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("Write [first,last] with first below last, such as [10,20].")
    return int(match[1]), int(match[2])


def _folder(text: str) -> Path:
    if not text or Path(text).is_file():
        raise ValueError("Name a folder for the traces.")
    return Path(text)


_PARSERS: dict[str, Any] = {
    "batch_range": _range,
    "state": lambda text: _one_of(text, ("CPU", "GPU", "All")),
    "sorted_key": lambda text: _one_of(text, ("calls", "total", "max", "min", "ave")),
    "tracer_option": lambda text: _one_of(text, ("Default", "OpDetail", "AllOpDetail")),
    "profile_path": _folder,
    "exit_on_finished": _flag,
    "timer_only": _flag,
}
