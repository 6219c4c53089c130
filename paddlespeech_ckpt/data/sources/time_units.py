"""Tells whether a listing counts time in seconds, milliseconds or samples."""

import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..column_names import Role, TimeUnit, tidy_name, unit_in_name
from .columns import roles_among
from .rows import Row
from .rules import Rules

# Utterances seldom last this many seconds, and nearly always last this many milliseconds.
_DOUBTFUL_LENGTH = 200
_SHORTEST_LENGTH = 20  # No utterance lasts fewer milliseconds or samples.
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_TIMES: tuple[Role, ...] = ("start", "end", "duration")


def find_time_unit(path: Path, head: Sequence[tuple[int, Row]], rules: Rules) -> TimeUnit | None:
    """Return the unit of the first rows, `head`, or None if they have no segments.

    Raises InputError if the unit is uncertain.
    """
    for line, row in head:
        roles = roles_among(tuple(row), rules)
        if "start" in roles or "end" in roles:
            unit = rules.time_unit or _unit(f"{path}:{line}", [row for _, row in head], roles)
            if unit != "seconds":
                _refuse_grouping_points(path, head, roles, unit)
            return unit
    return rules.time_unit


def _refuse_grouping_points(
    path: Path, head: Sequence[tuple[int, Row]], roles: dict[Role, str], unit: TimeUnit
) -> None:
    """Refuse 1.520 for 1520. The rows where it is obvious show that the others are misread too."""
    name = roles.get("end") or roles.get("duration", "")
    for line, row in head:
        cell = row.get(name)
        if isinstance(cell, str) and _GROUPED_BY_POINTS.fullmatch(cell.strip()):
            start = _number(row.get(roles.get("start", ""))) if "end" in roles else 0
            if unit == "samples" or float(cell) - (start or 0) < _SHORTEST_LENGTH:
                raise InputError(
                    f"{path}:{line}: {name} is {cell.strip()} {unit}, so the point seems to "
                    f"separate thousands. Write times without it: {cell.strip().replace('.', '')}."
                )


def _unit(place: str, rows: list[Row], roles: dict[Role, str]) -> TimeUnit:
    used = [roles[role] for role in _TIMES if role in roles][:2]
    stated = {unit for name in used if (unit := unit_in_name(name))}
    if len(stated) > 1:
        raise InputError(f"{place}: {' and '.join(used)} differ in their units. Use one for both.")
    if stated:
        return stated.pop()
    lengths = []
    ratios = []
    for row in rows:
        start, end, duration = (_number(row.get(roles.get(role, ""))) for role in _TIMES)
        length = duration if end is None else end - (start or 0)
        if length is not None and (start is not None or end is not None):
            if duration and 2 * duration + 1 < length < _DOUBTFUL_LENGTH:
                # A count such as 24,335 looks like a decimal, but its duration disagrees.
                raise _uncertain(place, used, length)
            if not length.is_integer() or not (start or 0.0).is_integer():
                return "seconds"
            lengths.append(length)
            if end is not None and duration and not duration.is_integer():
                ratios.append(length / duration)
    is_speechbrain = "duration" in roles and tidy_name(roles.get("end", "")) == "stop"
    if is_speechbrain and not any(lengths):
        return "samples"
    if not lengths or statistics.median([n for n in lengths if n] or [0]) < _DOUBTFUL_LENGTH:
        return "seconds"
    may_be_milliseconds = ratios and all(math.isclose(r, 1000, rel_tol=0.02) for r in ratios)
    if is_speechbrain and not may_be_milliseconds:
        return "samples"
    raise _uncertain(place, used, max(lengths))


def _uncertain(place: str, used: list[str], length: float) -> InputError:
    return InputError(
        f"{place}: {' and '.join(used)} give a segment of length {length:g}, and the unit "
        "is uncertain. Set data.time_unit to seconds, milliseconds or samples."
    )


def _number(value: object) -> float | None:
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
