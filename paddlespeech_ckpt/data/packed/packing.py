"""`data pack`: writes or scans shards in parallel, and joins their indexes.

Each finished shard leaves its own index in the work folder, so a killed command goes on from
there. The whole index is written last, and only a folder that has one is a source.
"""

import functools
import io
import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DamageError, InputError
from ...files import clear_leftovers
from ...storage import Location
from ...terminal import log, progress
from ..cache import key_of
from ..screening import Dropped, Split
from ..sources.rules import Rules
from ..utterance import Utterance
from ..workers import in_processes
from .finding import WORK_FOLDER
from .index import INDEX, join_parts, notes_of, write_part
from .tars import scan_tar, write_tar

DROPPED = "dropped.jsonl"
_PACKING, _INDEXING = "Packing", "Indexing"  # A file of that name marks the work folder.


class _Job(NamedTuple):
    shard: str  # its name in the index
    fingerprint: int  # of all that decides the shard's content
    work: Callable[[], Split]


class Packer:
    """Makes `out` a source, with `workers` processes.

    If more than the share `max_dropped` of the utterances cannot be used, it raises InputError.
    """

    def __init__(self, out: Location, workers: int, max_dropped: float) -> None:
        self._out, self._workers, self._max_dropped = out, workers, max_dropped

    def pack(self, listed: Sequence[Utterance], shard_size: int) -> None:
        """Write `listed` into new shards of `shard_size` utterances, in a fixed random order."""
        by_id: dict[str, Utterance] = {}
        repeated = [
            Dropped(utterance, f"repeated id: first at {first.place}").to_json()
            for utterance in listed
            if (first := by_id.setdefault(utterance.id, utterance)) is not utterance
        ]
        shuffled = [by_id[key] for key in sorted(by_id, key=key_of)]
        jobs = []
        for number, start in enumerate(range(0, len(shuffled), shard_size)):
            name, part = f"shard-{number:06d}.tar", shuffled[start : start + shard_size]
            fingerprint = key_of([(u.to_json(), _version_of(u.audio)) for u in part])
            jobs.append(
                _Job(name, fingerprint, functools.partial(write_tar, self._out / name, part))
            )
        if not self._is_done(jobs):
            present = self._out.files()
            is_ours = f"{WORK_FOLDER}/{_PACKING}" in present
            if not is_ours and (taken := [job.shard for job in jobs if job.shard in present]):
                raise InputError(f"{self._out / taken[0]} would be replaced. Choose another --out.")
            self._run(jobs, repeated, _PACKING)

    def index(self, tars: Mapping[Location, int], rules: Rules) -> None:
        """Write only an index, for the `tars` of these sizes, which stay where they are."""
        jobs = [
            _Job(
                str(shard).removeprefix(str(self._out / "")),
                fingerprint_of(shard, size, rules),
                functools.partial(scan_tar, shard, rules),
            )
            for shard, size in tars.items()
        ]
        if not self._is_done(jobs):
            self._run(jobs, [], _INDEXING)

    def _is_done(self, jobs: Sequence[_Job]) -> bool:
        try:
            notes = notes_of(self._out / INDEX)
        except FileNotFoundError:
            return False
        if notes.get("fingerprint") != _fingerprint(jobs):
            raise InputError(
                f"{self._out / INDEX} describes other data, and a run may be reading it. Choose "
                "another --out, or delete what that folder holds."
            )
        log.info("%s is packed already.", self._out)
        return True

    def _run(self, jobs: Sequence[_Job], dropped: list[dict[str, Any]], action: str) -> None:
        work = self._out / WORK_FOLDER
        (work / action).write(b"")
        if folder := self._out.local_path:
            clear_leftovers(folder)
        parts = [work / f"{number:06d}.index" for number in range(len(jobs))]
        workers = min(self._workers, len(jobs))
        results = in_processes(_finish, zip(jobs, parts, strict=True), workers * (workers > 1))
        count, seconds = 0, 0.0
        with closing(results), progress(f"{action} {len(jobs):,} shards", len(jobs)) as advance:
            for notes in results:
                count, seconds = count + notes["utterances"], seconds + notes["seconds"]
                dropped += notes["dropped"]
                advance(1)
        self._report_dropped(dropped, count)
        with tempfile.TemporaryDirectory() as scratch:
            with (joined := Path(scratch, INDEX)).open("wb") as file:
                contents = (part.read() for part in parts)
                join_parts(file, contents, {"fingerprint": _fingerprint(jobs)})
            (self._out / INDEX).upload(joined)
        for name in work.files():
            (work / name).remove()
        if work.local_path:
            work.local_path.rmdir()
        log.info("%s: %d utterances, %.2f hours.", self._out, count, seconds / 3600)

    def _report_dropped(self, dropped: list[dict[str, Any]], kept: int) -> None:
        listing = self._out / DROPPED
        if not dropped:
            with suppress(FileNotFoundError):
                listing.remove()
            if not kept:
                raise InputError("the shards hold no utterances. Check that they are tar files.")
            return
        listing.write("".join(f"{json.dumps(row)}\n" for row in dropped).encode())
        reasons = Counter(row["reason"].partition(":")[0] for row in dropped)
        counts = ", ".join(f"{reason}: {count}" for reason, count in reasons.most_common())
        total = kept + len(dropped)
        summary = (
            f"{len(dropped)} of {total} utterances cannot be used ({counts}). All are listed in "
            f"{listing}."
        )
        if not kept or len(dropped) > self._max_dropped * total:
            raise InputError(
                f"{summary} Fix them, or raise data.max_dropped from {self._max_dropped:g}."
            )
        log.warning("%s", summary)


def fingerprint_of(shard: Location, size: int, rules: Rules) -> int:
    """Return a number that changes when an existing shard has to be scanned again."""
    version = _version_of(shard.local_path) if shard.local_path else size
    return key_of(str(shard), version, rules.encoding, dict(rules.columns))


def _finish(task: tuple[_Job, Location]) -> dict[str, Any]:
    """Do a job unless an earlier start has, and return the notes of its part of the index."""
    job, part = task
    with suppress(FileNotFoundError, DamageError):
        notes = notes_of(part)
        # A failing disk can make good audio look unusable, so such a shard is done again.
        if notes["fingerprint"] == job.fingerprint and not notes["dropped"]:
            return notes
        part.remove()  # It must not outlive the shard that it describes.
    split = job.work()
    notes = {
        "fingerprint": job.fingerprint,
        "utterances": len(split.utterances),
        "seconds": split.seconds,
        "dropped": [dropped.to_json() for dropped in split.dropped],
    }
    content = io.BytesIO()
    write_part(content, job.shard, split.utterances, notes)
    part.write(content.getvalue())
    return notes


def _fingerprint(jobs: Sequence[_Job]) -> int:
    return key_of([job.fingerprint for job in jobs])


def _version_of(path: str | Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None
