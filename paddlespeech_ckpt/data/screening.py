"""Separates usable utterances from the others, and records why each one was dropped."""

import os
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import native_path, path_as_text
from ..redaction import without_secrets
from ..terminal import log, one_line
from .cache.arrays import CachedArrays, key_of
from .probe import PROBLEMS, Probe, stamp_of
from .shards.index import ShardIndex
from .utterance import Utterance

_DECODING_VERSION = 2  # Raise it when a file decodes to other samples.
CUT_LONG_RECORDINGS = (
    "'paddlespeech-ckpt data segment' cuts long recordings, with their texts, into a manifest."
)


@dataclass(frozen=True)
class Dropped:
    utterance: Utterance
    reason: str

    def __str__(self) -> str:
        return one_line(f"{self.utterance.place}: {self.utterance.id}: {self.reason}")

    def to_json(self) -> dict[str, Any]:
        return {
            "id": without_secrets(self.utterance.id),
            "reason": without_secrets(self.reason),
            "file": without_secrets(self.utterance.source),
            "line": self.utterance.line,
        }


@dataclass
class Split:
    """A set of utterances: one source, or several `parts` that are kept in step with it."""

    name: str
    utterances: list[Utterance] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    parts: Sequence["Split"] = ()
    weight: float = 1  # of a training source
    # Of a training source in shards. `utterances` are then only those of the index's sample.
    index: ShardIndex | None = None

    @classmethod
    def join(cls, name: str, parts: Sequence["Split"]) -> "Split":
        """Return the split `name` that consists of `parts`. A single part of that name is it."""
        if [part.name for part in parts] == [name]:
            return parts[0]
        split = cls(name, parts=parts)
        split._collect_parts()
        return split

    @property
    def sources(self) -> Sequence["Split"]:
        return self.parts or [self]

    @property
    def rates(self) -> Counter[int]:
        return Counter(utterance.rate for utterance in self.utterances)

    @property
    def seconds(self) -> float:
        return sum(utterance.seconds for utterance in self.utterances)

    @property
    def advice(self) -> list[str]:
        """What can be done about the dropped utterances, beyond what their reasons say."""
        has_long = any(dropped.reason.startswith("too long") for dropped in self.dropped)
        return [CUT_LONG_RECORDINGS] if has_long else []

    def apply(self, rule: Callable[[Utterance], str | None]) -> None:
        """Drop each utterance for which `rule` gives a reason."""
        if self.parts:
            for part in self.parts:
                part.apply(rule)
            self._collect_parts()
            return
        verdicts = [(utterance, rule(utterance)) for utterance in self.utterances]
        self.utterances = [utterance for utterance, reason in verdicts if not reason]
        self.dropped += [Dropped(utterance, reason) for utterance, reason in verdicts if reason]
        self.dropped.sort(key=lambda dropped: (dropped.utterance.source, dropped.utterance.line))

    def remove(self, ids: Collection[str]) -> None:
        """Take these utterances out, without counting them as dropped."""
        for split in (self, *self.parts):
            split.utterances = [u for u in split.utterances if u.id not in ids]

    def _collect_parts(self) -> None:
        self.utterances = [utterance for part in self.parts for utterance in part.utterances]
        self.dropped = [dropped for part in self.parts for dropped in part.dropped]

    def log_conversions(self, sample_rate: int, is_rate_fixed: bool = False) -> None:
        """Report how many utterances will be upsampled or mixed down to mono."""
        low = sum(count for rate, count in self.rates.items() if rate < sample_rate)
        if low:
            log.warning(
                "%s: upsampling %d utterances from as low as %d Hz to %d Hz adds no detail.%s",
                self.name,
                low,
                min(self.rates),
                sample_rate,
                "" if is_rate_fixed else " Consider a lower data.sample_rate.",
            )
        mixed = sum(u.channels > 1 and u.channel is None for u in self.utterances)
        if mixed:
            log.info("%s: %d stereo utterances are mixed down to mono.", self.name, mixed)

    def refuse_if_depleted(self, max_dropped: float) -> None:
        """Raise InputError if nothing is left or more than the share `max_dropped` was dropped."""
        for part in self.parts:
            part.refuse_if_depleted(max_dropped)
        total = len(self.utterances) + len(self.dropped)
        if self.utterances and len(self.dropped) <= max_dropped * total:
            return
        reasons = Counter(dropped.reason.partition(":")[0] for dropped in self.dropped)
        counts = ", ".join(f"{reason}: {count}" for reason, count in reasons.most_common())
        allow = f", or raise data.max_dropped from {max_dropped:g}" if self.utterances else ""
        problem = (
            f"{self.name}: {len(self.dropped)} of {total} utterances cannot be used ({counts}). "
            f"The first is {self.dropped[0]}. Fix them{allow}."
        )
        raise InputError(" ".join([problem, *self.advice]))


def screen(name: str, listing: Iterable[Utterance], cache: Path, workers: int) -> Split:
    """Check the ids and audio of `listing`, measure the durations, and return the split `name`.

    Results are stored in `cache`, so a good file is decoded only once, by one of `workers`
    processes.
    """
    split = Split(name)
    seen: dict[str, Utterance] = {}
    present = []
    keys = []
    for utterance in listing:
        first = seen.setdefault(utterance.id, utterance)
        if first is not utterance:
            split.dropped.append(Dropped(utterance, f"repeated id: first at {first.place}"))
        elif not (status := locate(utterance)):
            split.dropped.append(Dropped(utterance, f"missing audio: no file {utterance.audio}"))
        elif not status.st_size:
            split.dropped.append(Dropped(utterance, f"empty audio: {utterance.audio}"))
        else:
            present.append(utterance)
            utterance.stamp = stamp_of(status)
            keys.append(samples_key(utterance, utterance.audio, utterance.stamp))
    problems = {}
    if present:
        probes = CachedArrays(cache, Probe(), present, keys, workers, f"Checking {name}")
        for utterance, row in zip(present, probes.first_rows(), strict=True):
            problem, frames, utterance.rate, utterance.channels, utterance.digest = row.tolist()
            if problem:
                problems[utterance.id] = f"{PROBLEMS[problem]}: {utterance.audio}"
                continue
            utterance.duration = frames / utterance.rate
    split.utterances = present
    split.apply(lambda utterance: problems.get(utterance.id))
    return split


def segment_key(utterance: Utterance) -> tuple[float | None, ...] | None:
    """Return what identifies a segment and channel within its file, or None for a whole file.

    Stored runs hold a digest of these keys, so a key without a channel must keep its form.
    """
    times = None if utterance.start is None else (utterance.start, utterance.duration)
    if utterance.channel is None:
        return times
    return (*(times or (None, None)), utterance.channel)


def samples_key(utterance: Utterance, *file_identity: object) -> int:
    """Return the cache key of an utterance's samples, given what identifies its file."""
    return key_of(*file_identity, segment_key(utterance), _DECODING_VERSION)


def locate(utterance: Utterance) -> os.stat_result | None:
    """Find the file, also where its name is stored with accents in the other Unicode form."""
    listed = path_as_text(utterance.audio)
    forms = (listed, unicodedata.normalize("NFC", listed), unicodedata.normalize("NFD", listed))
    for path in map(native_path, dict.fromkeys(forms)):
        with suppress(OSError, ValueError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                utterance.audio = path
                return status
    return None
