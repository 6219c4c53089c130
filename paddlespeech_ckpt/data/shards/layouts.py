"""Sets of tar files whose texts are in listings beside them: NeMo's tarred sets, Lhotse's Shar.

NeMo writes `audio_0.tar` and `tarred_audio_manifest.json`, and repeats each shard's rows in
`sharded_manifests/manifest_0.json`. Shar has `cuts.000000.jsonl.gz` for `recording.000000.tar`.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...storage import Location
from ..column_names import EXTRA
from ..sources.json_rows import json_rows
from ..sources.lhotse import custom_fields
from ..sources.rows import listing_lines
from .reading import as_file

NEMO_TAR = re.compile(r"audio_(\d+)\.tar")
NEMO_MANIFEST = re.compile(r"tarred_audio_manifest.*\.jsonl?")
NEMO_SHARD_MANIFEST = re.compile(r"(.*)/sharded_manifests/manifest_(\d+)\.jsonl?")
SHAR_CUTS = re.compile(r"cuts(.*)\.jsonl(\.gz)?")

_SHAR_TAR = re.compile(r"recording(.*)\.tar")
_NUMBERED_CUTS = re.compile(r"cuts(\.\d+)\.jsonl(\.gz)?")
_NEMO_VERSION = re.compile(r"tarred_audio_manifest(?:_version_(\d+))?\.json")


class Listing(NamedTuple):
    file: Location
    version: object  # changes with the file's content


class Entry(NamedTuple):
    """What a listing says of one sample."""

    key: str  # the name of its audio in the shard, without the suffix
    line: int
    row: dict[str, Any]
    start: float = 0.0
    seconds: float = 0.0  # 0 means "to the end"
    may_be_elsewhere: bool = False  # Old manifests of NeMo do not name the shard.


def listing_name(tar_name: str, names: Collection[str]) -> str | None:
    """Return the one of a folder's `names` that has the texts of a tar file there, if any."""
    if match := _SHAR_TAR.fullmatch(tar_name):
        candidates = (f"cuts{match[1]}.jsonl.gz", f"cuts{match[1]}.jsonl")
        return next((name for name in candidates if name in names), None)
    if not NEMO_TAR.fullmatch(tar_name):
        return None
    return _newest_manifest(tuple(names))


@functools.lru_cache(maxsize=1)
def _newest_manifest(names: tuple[str, ...]) -> str | None:
    """When NeMo adds shards to a set, it lists all of them in a manifest of a new version."""
    matches = filter(None, map(_NEMO_VERSION.fullmatch, names))
    newest = max(matches, key=lambda match: int(match[1] or 0), default=None)
    return newest[0] if newest else None


def missing_tars(listing: Listing, names: Collection[str], encoding: str | None) -> list[str]:
    """Return the tar files that a set's listings describe, and that its folder's `names` lack."""
    if SHAR_CUTS.fullmatch(os.path.basename(str(listing.file))):
        cuts = filter(None, map(_NUMBERED_CUTS.fullmatch, names))
        described = [f"recording{match[1]}.tar" for match in cuts]
        return [name for name in described if name not in names]
    present = {int(match[1]) for match in filter(None, map(NEMO_TAR.fullmatch, names))}
    by_shard = _nemo_entries(listing, encoding)
    numbers = {number for number in by_shard if number is not None}
    if None in by_shard:  # Its rows name no shard, so only a gap in the numbers tells.
        numbers.update(range(len(present)))
    return [f"audio_{number}.tar" for number in sorted(numbers - present)]


def entries_of(shard: Location, listing: Listing, encoding: str | None) -> list[Entry]:
    """Return the entries of `listing` that may lie in `shard`."""
    match = NEMO_TAR.fullmatch(os.path.basename(str(shard)))
    if match:
        by_shard = _nemo_entries(listing, encoding)
        return by_shard.get(int(match[1]), []) + by_shard.get(None, [])
    entries = []
    for line, cut in _rows(listing.file, encoding):
        try:
            entries.append(Entry(str(cut["id"]), line, _describe_cut(cut)))
        except (LookupError, TypeError, AttributeError):
            raise InputError(
                f"{listing.file}:{line}: this is not a cut of Lhotse. Write the shards again with "
                "Lhotse's to_shar."
            ) from None
    return entries


@functools.lru_cache(maxsize=1)  # One manifest describes all shards.
def _nemo_entries(listing: Listing, encoding: str | None) -> dict[int | None, list[Entry]]:
    by_shard = defaultdict(list)
    for line, row in _rows(listing.file, encoding):
        try:
            key = os.path.splitext(os.path.basename(row["audio_filepath"]))[0]
            number = int(row["shard_id"]) if "shard_id" in row else None
            start = float(row.get("offset") or 0)
            seconds = float(row.get("duration") or 0)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{listing.file}:{line}: a row needs a name in audio_filepath, and numbers in "
                "shard_id, offset and duration. Use the manifest that NeMo wrote."
            ) from None
        by_shard[number].append(Entry(key, line, row, start, seconds, number is None))
    return by_shard


def _describe_cut(cut: dict[str, Any]) -> dict[str, Any]:
    """A cut is one utterance, with the texts of all its supervisions."""
    supervisions = sorted(cut.get("supervisions") or [], key=lambda part: part["start"])
    text = " ".join(part["text"] for part in supervisions if part.get("text"))
    row: dict[str, Any] = {"text": text, EXTRA: custom_fields(cut)}
    for part in supervisions:
        row[EXTRA] |= custom_fields(part)
    for name in ("speaker", "language"):
        values = {part.get(name) for part in supervisions}
        if len(values) == 1:
            row[name] = values.pop()
    return row


def _rows(file: Location, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    with ExitStack() as stack:
        path = file.local_path
        if not path:
            name = os.path.basename(str(file))
            path = Path(stack.enter_context(as_file(file.read(), f"-{name}")))
        yield from json_rows(path, listing_lines(path, encoding))
