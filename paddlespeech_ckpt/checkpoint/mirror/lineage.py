"""`mirror.json`, which a run and its mirror both hold: every start of the run, in order.

Comparing the two lists needs no clock. It tells another run from this one, and which copy has
missed a start, such as one on another node or one that went back to an earlier step.
"""

import dataclasses
import json
import math
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...config.rules import describe_change
from ...errors import DamageError, InputError
from ...files import replacing

LINEAGE = "mirror.json"
_FORMAT_VERSION = 2

_editing = threading.Lock()  # The uploading thread changes the run's copy too.


@dataclass(frozen=True)
class Start:
    """The run went on from `step`. Checkpoints after it that existed then are abandoned."""

    step: int
    went_back_from: int | None = None  # the newest step, if the run gave that up on purpose
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Keys:
    """What tells one experiment from another."""

    values: dict[str, Any]  # by dotted key, without those that describe the machine
    set_by_user: list[str]  # but for the run's length

    def changes_to(self, other: "Keys") -> list[str]:
        """The differences in words. A default that a later release has changed is none."""
        changes = []
        for key in dict.fromkeys((*self.set_by_user, *other.set_by_user)):
            before = self.values.get(key)
            now = other.values.get(key)
            if before != now:
                changes.append(describe_change(key, before, now))
        return changes


@dataclass(frozen=True)
class Lineage:
    """The starts of a run, and what the folder that last claimed the mirror said of itself."""

    starts: tuple[Start, ...] = ()  # The first one identifies the run.
    keys: Keys | None = None
    data: str | None = None  # a checksum of the data that the run began with
    folder: str | None = None
    mirrors: tuple[str, ...] = ()  # every place that has held a copy of the run

    @classmethod
    def parse(cls, content: bytes, place: str) -> "Lineage":
        """Read the content of the file. Errors name `place`. Version 1 has only the starts."""
        try:
            values = json.loads(content)
            if values.pop("format_version") <= _FORMAT_VERSION:
                values["starts"] = tuple(Start(**start) for start in values["starts"])
                values["mirrors"] = tuple(values.get("mirrors", ()))
                values["keys"] = Keys(**values["keys"]) if values.get("keys") else None
                return cls(**values)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise DamageError(
                f"{place} is damaged. Replace it with the {LINEAGE} of the run's other copy."
            ) from None
        raise InputError(f"{place} comes from a later release. Upgrade paddlespeech-ckpt.")

    @classmethod
    def of_run(cls, run: Path) -> "Lineage":
        """The lineage in a run's folder. It is empty if the run has never had a mirror."""
        path = run / LINEAGE
        return cls.parse(path.read_bytes(), str(path)) if path.exists() else cls()

    def save_in(self, run: Path) -> None:
        with replacing(run / LINEAGE) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        values = {"format_version": _FORMAT_VERSION} | dataclasses.asdict(self)
        return json.dumps(values).encode() + b"\n"

    def followed_by(self, starts: Iterable[Start]) -> "Lineage":
        """This lineage, with those of `starts` that it lacks at its end."""
        return dataclasses.replace(self, starts=tuple(dict.fromkeys((*self.starts, *starts))))

    def is_same_run(self, other: "Lineage") -> bool:
        return self.starts[:1] == other.starts[:1]

    def starts_unknown_to(self, other: "Lineage") -> list[Start]:
        known = set(other.starts)
        return [start for start in self.starts if start not in known]

    def lowest_step_unknown_to(self, other: "Lineage") -> float:
        """The lowest step that a start which `other` has missed went on from, or infinity."""
        return min((start.step for start in self.starts_unknown_to(other)), default=math.inf)


def last_shared_step(own: Lineage, mirror: Lineage) -> float:
    """The step up to which two copies of a run are the same. Infinity if they never parted."""
    return min(own.lowest_step_unknown_to(mirror), mirror.lowest_step_unknown_to(own))


def is_mirror_ahead(own: Lineage, own_step: int, mirror: Lineage, mirror_step: int) -> bool:
    """Whether the mirror's copy of a run is the one to keep, given each copy's newest step.

    The further copy is kept. A copy that went back on purpose from step 8 to step 3 counts as
    further than step 8, but not as far as step 9, which it did not know when it went back.
    """
    own_reach = _reach(own, own_step, mirror)
    mirror_reach = _reach(mirror, mirror_step, own)
    if own_reach == mirror_reach:  # A download is the safer change, since it is verified first.
        return mirror_step > last_shared_step(own, mirror)
    return mirror_reach > own_reach


def _reach(lineage: Lineage, newest_step: int, other: Lineage) -> float:
    given_up = (start.went_back_from for start in lineage.starts_unknown_to(other))
    return max([newest_step, *(step + 0.5 for step in given_up if step is not None)])


def edit_lineage(run: Path, change: Callable[[Lineage], Lineage]) -> Lineage:
    """Apply `change` to the lineage in a run's folder, and return the result."""
    with _editing:
        lineage = change(Lineage.of_run(run))
        lineage.save_in(run)
        return lineage


def note_start(run: Path, step: int, went_back_from: int | None = None) -> None:
    """Add a start from `step` to the lineage in a run's folder."""
    edit_lineage(run, lambda lineage: lineage.followed_by([Start(step, went_back_from)]))
