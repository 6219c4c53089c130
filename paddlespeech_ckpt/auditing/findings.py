"""What the audit has found of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..data.utterance import Utterance
from ..redaction import without_secrets
from .listening import Hearing
from .suspicion import suspicions

CLIPPED = "clipped"
REPEATED = "repeated audio"

_MOST_CLIPPED = 0.01  # of the samples


@dataclass
class Finding:
    """A row with any `faults` is not kept."""

    utterance: Utterance  # as screened
    hearing: Hearing | None  # None if the row could not be used
    score: float
    faults: list[str] = field(default_factory=list)  # each is "kind", or "kind: details"

    @property
    def kinds(self) -> list[str]:
        return [fault.partition(":")[0] for fault in self.faults]

    def to_json(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            "score": self.score,
            "faults": [without_secrets(fault) for fault in self.faults],
        }
        if self.hearing:
            row["heard"] = self.hearing.text
            row["speech_seconds"] = self.hearing.speech_seconds
            row["clipped"] = self.hearing.clipped
        return row | {"file": without_secrets(self.utterance.source), "line": self.utterance.line}


def findings_of(
    utterances: Sequence[Utterance], hearings: Sequence[Hearing], max_score: float
) -> list[Finding]:
    """Return a finding for each utterance. A text with a score above `max_score` is a fault."""
    findings = []
    judged = suspicions(utterances, hearings)
    for utterance, hearing, suspicion in zip(utterances, hearings, judged, strict=True):
        finding = Finding(utterance, hearing, suspicion.score)
        if suspicion.score > max_score:
            details = f": {_name_of(suspicion.fitting)} fits" if suspicion.fitting else ""
            finding.faults.append(suspicion.fault + details)
        if hearing.clipped > _MOST_CLIPPED:
            finding.faults.append(f"{CLIPPED}: {hearing.clipped:.1%} of the samples")
        findings.append(finding)
    _mark_repeats(findings)
    return findings


def _mark_repeats(findings: Sequence[Finding]) -> None:
    """Of the rows with the same samples, the one whose text fits best is no repeat."""
    originals: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.score):
        assert finding.hearing
        original = originals.setdefault(finding.hearing.digest, finding)
        if original is not finding:
            finding.faults.append(f"{REPEATED}: as in {_name_of(original.utterance)}")


def _name_of(utterance: Utterance) -> str:
    return f"'{utterance.id}'" + (f" on line {utterance.line}" if utterance.line else "")
