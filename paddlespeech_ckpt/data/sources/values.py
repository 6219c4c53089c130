"""Reads one cell as text, a time or a channel. A ValueError says what to write instead."""

import math
import re
from typing import Any

from ...text.normal_form import normalise

LATEST_SECONDS = 1e7  # far beyond any recording
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})+")
_WITH_UNIT = re.compile(r"([\d., ]*\d) ?(ms|s|sec)")
_NAMED_CHANNELS = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_ALL_CHANNELS = ("", "average", "mono")
_MOST_CHANNELS = 1024


def as_text(value: Any, role: str) -> str:
    """Return a cell as text. An absent value is empty, also where pandas has written NaN."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bool | bytes):
        raise ValueError(f"'{role}' is {value!r:.40}. Write it as text.")
    is_absent = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if is_absent else str(value)


def as_time(value: Any, role: str, per_second: float = 1) -> float | None:
    """Return a cell in seconds. It counts `per_second` units a second, or is like `1:02.5`."""
    if isinstance(value, float) and per_second == 1 and 0 <= value < LATEST_SECONDS:
        return value
    if isinstance(value, list) and value:  # PaddleSpeech's shapes begin with the seconds
        value = value[0]
    if isinstance(value, str):
        value = normalise(value, "NFKC")
        if with_unit := _WITH_UNIT.fullmatch(value):
            value = with_unit[1]
            per_second = 1000 if with_unit[2] == "ms" else 1
        if per_second > 1 and _THOUSANDS.fullmatch(value):
            value = re.sub("[, ]", "", value)
        value = value.replace(",", ".") or None
        if value and (clock := _CLOCK.fullmatch(value)):
            value = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
            per_second = 1
    if value is None:
        return None
    try:
        seconds = float(value) / per_second
    except (TypeError, ValueError):
        seconds = math.nan
    if 0 <= seconds < LATEST_SECONDS:
        return seconds
    raise ValueError(f"'{role}' is {value!r:.40}. Write a number of seconds, such as 1.5.")


def as_channel(value: Any) -> int | None:
    """Return a channel's number from 0, or None for all channels."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    name = repr(value) if isinstance(value, list) else as_text(value, "channel").strip().lower()
    if name in _ALL_CHANNELS:
        return None
    if name in _NAMED_CHANNELS:
        return _NAMED_CHANNELS[name]
    number = name.removesuffix(".0")
    if number.isdecimal() and int(number) < _MOST_CHANNELS:
        return int(number)
    raise ValueError(
        f"'channel' is {value!r:.40}. Write one number from 0, or A or B. If the column means "
        "something else, set data.columns.channel to null."
    )
