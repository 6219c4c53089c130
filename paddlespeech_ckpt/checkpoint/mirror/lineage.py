"""`mirror.json`, which a run and its mirror both hold: every start of the run, in order.

Comparing the two lists needs no clock. It tells another run from this one, and which copy has
missed a start, such as one on another node or one that went back to an earlier step.
"""

import json
import math
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import DamageError, InputError
from ...files import replacing

LINEAGE = "mirror.json"
_FORMAT_VERSION = 1


class Start(NamedTuple):
    """The run went on from `step`. Checkpoints after it that existed then are abandoned."""

    id: str
    step: int


@dataclass(frozen=True)
class Lineage:
    starts: tuple[Start, ...] = ()  # The first one identifies the run.

    @classmethod
    def parse(cls, content: bytes, place: str) -> "Lineage":
        """Read the content of the file. Errors name `place`."""
        try:
            values = json.loads(content)
            if values["format_version"] <= _FORMAT_VERSION:
                return cls(tuple(Start(str(s["id"]), int(s["step"])) for s in values["starts"]))
        except (ValueError, LookupError, TypeError, RecursionError):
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
        starts = [start._asdict() for start in self.starts]
        return json.dumps({"format_version": _FORMAT_VERSION, "starts": starts}).encode() + b"\n"

    def followed_by(self, other: "Lineage") -> "Lineage":
        """These starts, and then those that only `other` has."""
        return Lineage(tuple(dict.fromkeys((*self.starts, *other.starts))))

    def is_same_run(self, other: "Lineage") -> bool:
        return self.starts[:1] == other.starts[:1]

    def lowest_step_unknown_to(self, other: "Lineage") -> float:
        """The lowest step that a start which `other` has missed went on from, or infinity."""
        return min((start.step for start in {*self.starts} - {*other.starts}), default=math.inf)


def note_start(run: Path, step: int) -> Lineage:
    """Add a start from `step` to the lineage in a run's folder, and return the result."""
    lineage = Lineage((*Lineage.of_run(run).starts, Start(uuid.uuid4().hex, step)))
    lineage.save_in(run)
    return lineage
