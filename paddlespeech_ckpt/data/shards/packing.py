"""`data pack`: writes or scans shards in parallel, and joins their indexes.

Each finished shard leaves its own index in the work folder, so a killed command goes on from
there. The whole index is written last, and only a folder that has one is a source.
"""

import functools
import io
import itertools
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DamageError, InputError, abridge
from ...files import clear_leftovers
from ...storage import Location
from ...terminal import log, progress
from ..cache.arrays import key_of
from ..screening import Dropped, Split
from ..sources.rules import Rules
from ..utterance import Utterance
from ..workers import in_processes
from .finding import WORK_FOLDER, Tar, version_of
from .index import INDEX, ShardIndex, join_parts, notes_of, write_part
from .reading import find_damaged
from .tars import scan_tar, write_tar

DROPPED = "dropped.jsonl"
# A file of that name marks the work folder.
_PACKING = "Packing"
_INDEXING = "Indexing"


class _Job(NamedTuple):
    shard: str  # its name in the index
    fingerprint: int  # of all that decides the shard's content
    work: Callable[[], Split]


class Packer:
    """Makes `out` a source, with `workers` processes.

    If more than the share `max_dropped` of the utterances cannot be used, it raises InputError.
    """

    def __init__(self, out: Location, workers: int, max_dropped: float) -> None:
        self._out = out
        self._workers = workers
        self._max_dropped = max_dropped

    def pack(self, listed: Sequence[Utterance], shard_size: int) -> None:
        """Write `listed` into new shards of `shard_size` utterances, in a fixed random order."""
        by_id: dict[str, Utterance] = {}
        repeated = []
        for utterance in listed:
            first = by_id.setdefault(utterance.id, utterance)
            if first is not utterance:
                dropped = Dropped(utterance, f"repeated id: first at {first.place}")
                repeated.append(dropped.to_json())
        shuffled = [by_id[key] for key in sorted(by_id, key=key_of)]
        jobs = []
        contents = {}
        for number, start in enumerate(range(0, len(shuffled), shard_size)):
            name = f"shard-{number:06d}.tar"
            part = shuffled[start : start + shard_size]
            contents[self._out / name] = part
            fingerprint = key_of([(u.to_json(), version_of(u.audio)) for u in part])
            jobs.append(
                _Job(name, fingerprint, functools.partial(write_tar, self._out / name, part))
            )
        if self._is_indexed(jobs):
            for shard, indexed in self._damaged_shards(jobs):
                self._write_again(shard, contents[shard], indexed)
            log.info("%s is packed already, and its shards are sound.", self._out)
            return
        present = self._out.files()
        is_ours = f"{WORK_FOLDER}/{_PACKING}" in present
        taken = [job.shard for job in jobs if job.shard in present]
        if taken and not is_ours:
            raise InputError(f"{self._out / taken[0]} would be replaced. Choose another --out.")
        self._run(jobs, repeated, _PACKING)

    def index(self, tars: Sequence[Tar], rules: Rules) -> None:
        """Write only an index for the `tars`, which stay where they are."""
        jobs = [
            _Job(
                str(tar.shard).removeprefix(str(self._out / "")),
                fingerprint_of(tar, rules),
                functools.partial(scan_tar, tar, rules),
            )
            for tar in tars
        ]
        if not self._is_indexed(jobs):
            self._run(jobs, [], _INDEXING)
            return
        known = [tar.shard for tar in tars]
        damaged = [str(shard) for shard, _ in self._damaged_shards(jobs, known)]
        if damaged:
            raise InputError(
                f"{abridge(damaged)}: the audio does not match the checksums in "
                f"{self._out / INDEX}. Copy the shard again, or delete the index to make a new one."
            )
        log.info("%s is packed already, and its shards are sound.", self._out)

    def _damaged_shards(
        self, jobs: Sequence[_Job], known: Sequence[Location] = ()
    ) -> Iterator[tuple[Location, list[Utterance]]]:
        """Read all shards. Yield each one that is damaged or gone, with what it should hold."""
        with tempfile.TemporaryDirectory() as scratch:
            (self._out / INDEX).download(Path(scratch, INDEX))
            index = ShardIndex(Path(scratch, INDEX), self._out, known)
            with progress(f"Checking {len(jobs):,} shards", len(jobs)) as advance:
                for shard, group in itertools.groupby(index, _shard_of):
                    indexed = list(group)
                    if not _is_sound(shard, indexed):
                        yield shard, indexed
                    advance(1)

    def _write_again(
        self, shard: Location, listed: Sequence[Utterance], indexed: Sequence[Utterance]
    ) -> None:
        """Replace a damaged shard, but only with one that the index describes."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, Path(str(shard)).name)
            written = write_tar(Location(str(copy)), listed).utterances
            if _places(written) != _places(indexed):
                raise InputError(
                    f"{shard} is damaged or gone, and its audio no longer packs to the same bytes. "
                    "Copy the shard again, or pack into another --out."
                )
            shard.upload(copy)
        log.warning("%s was damaged or gone, and has been written again.", shard)

    def _is_indexed(self, jobs: Sequence[_Job]) -> bool:
        try:
            notes = notes_of(self._out / INDEX)
        except FileNotFoundError:
            return False
        if notes.get("fingerprint") != _fingerprint(jobs):
            raise InputError(
                f"{self._out / INDEX} describes other data, and a run may be reading it. Choose "
                "another --out, or delete what that folder holds."
            )
        return True

    def _run(self, jobs: Sequence[_Job], dropped: list[dict[str, Any]], action: str) -> None:
        work = self._out / WORK_FOLDER
        (work / action).write(b"")
        if folder := self._out.local_path:
            clear_leftovers(folder)
        parts = [work / f"{number:06d}.index" for number in range(len(jobs))]
        workers = min(self._workers, len(jobs))
        results = in_processes(
            _finish, zip(jobs, parts, strict=True), workers if workers > 1 else 0
        )
        count = 0
        seconds = 0.0
        textless_errors = []
        with closing(results), progress(f"{action} {len(jobs):,} shards", len(jobs)) as advance:
            for notes in results:
                count += notes["utterances"]
                seconds += notes["seconds"]
                dropped += notes["dropped"]
                if notes["utterances"]:
                    textless_errors.append(notes.get("textless_error"))
                advance(1)
        self._report_dropped(dropped, count)
        notes = {"fingerprint": _fingerprint(jobs)}
        if all(textless_errors):
            notes["textless_error"] = textless_errors[0]
        with tempfile.TemporaryDirectory() as scratch:
            joined = Path(scratch, INDEX)
            with joined.open("wb") as file:
                contents = (part.read() for part in parts)
                join_parts(file, contents, notes)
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


def fingerprint_of(tar: Tar, rules: Rules) -> int:
    """Return a number that changes when an existing shard has to be scanned again."""
    listing = (str(tar.listing.file), tar.listing.version) if tar.listing else ()
    return key_of(str(tar.shard), tar.version, rules.encoding, dict(rules.columns), *listing)


def _shard_of(utterance: Utterance) -> Location:
    assert utterance.packed
    return utterance.packed.shard


def _places(utterances: Sequence[Utterance]) -> list[tuple[int, int]]:
    return [(u.packed.offset, u.digest) for u in utterances if u.packed]


def _is_sound(shard: Location, indexed: Sequence[Utterance]) -> bool:
    try:
        shard.size()
    except FileNotFoundError:
        return False
    return not any(find_damaged(indexed, timeout=0))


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
        "textless_error": split.utterances[0].textless_error if split.utterances else None,
    }
    content = io.BytesIO()
    write_part(content, job.shard, split.utterances, notes)
    part.write(content.getvalue())
    return notes


def _fingerprint(jobs: Sequence[_Job]) -> int:
    return key_of([job.fingerprint for job in jobs])
