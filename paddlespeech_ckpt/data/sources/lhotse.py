"""Lhotse's cuts, and its pairs of recordings and supervisions. A supervision is an utterance."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..column_names import EXTRA
from ..utterance import Utterance
from .clip import Clip
from .columns import roles_among
from .commands import decoded_file
from .json_rows import JsonRows, json_rows
from .listing import mark_textless, read_rows
from .rows import listing_lines
from .rules import Rules

Item = dict[str, Any]
_HARMLESS_TRANSFORM = "Resample"
_OVERLAP_SECONDS = 0.001  # Lhotse rounds its offsets.


def is_lhotse(row: Item, rules: Rules) -> bool:
    """Whether `row` is a cut, a recording or a supervision."""
    has_marks = row.keys() & {"supervisions", "tracks", "sources", "recording_id"}
    return bool(has_marks) and "audio" not in roles_among(tuple(row), rules)


def read_lhotse(path: Path, items: JsonRows, rules: Rules) -> list[Utterance]:
    """Return the utterances of a Lhotse manifest. The other half of a pair is found by name."""
    listed = list(items)
    first = listed[0][1]
    supervisions = _beside(path, "recordings", "supervisions")
    if "sources" in first and supervisions:
        return read_lhotse(supervisions, _items(supervisions, rules), rules)
    recordings = {}
    if "recording_id" in first:
        other = _beside(path, "supervisions", "recordings")
        if not other:
            raise InputError(
                f"{path}: these are Lhotse's supervisions, and their recordings are not beside "
                "them. Name the two files alike, with 'supervisions' and 'recordings'."
            )
        recordings = {str(item.get("id")): item for _, item in _items(other, rules)}
    rules = dataclasses.replace(rules, columns={"text": "text"}, time_unit="seconds")
    utterances = read_rows(path, _rows(path, listed, recordings), rules)
    if not any(utterance.text for utterance in utterances):
        mark_textless(utterances, f"{path}: no supervision has a text. Name a manifest with texts.")
    return utterances


def custom_fields(item: Item) -> Item:
    """Return the `custom` fields of a cut or a supervision, and its `gender`."""
    gender = {"gender": item["gender"]} if item.get("gender") else {}
    return gender | (item.get("custom") or {})


def _beside(path: Path, own: str, other: str) -> Path | None:
    if own not in path.name:
        return None
    name = path.name.replace(own, other)
    stem = re.sub(r"(?i)\.jsonl?(\.gz)?$", "", name)
    names = [name, *(stem + ending for ending in (".jsonl", ".jsonl.gz", ".json", ".json.gz"))]
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def _items(path: Path, rules: Rules) -> JsonRows:
    return json_rows(path, listing_lines(path, rules.encoding))


def _rows(path: Path, items: list[tuple[int, Item]], recordings: dict[str, Item]) -> JsonRows:
    for number, item in items:
        try:
            rows = list(_rows_of(item, recordings))
        except KeyError as error:
            raise InputError(
                f"{path}:{number}: {error} is missing. Write the manifest again with Lhotse, "
                "together with its recordings."
            ) from None
        except (TypeError, AttributeError):
            raise InputError(
                f"{path}:{number}: a value has another type than in Lhotse's format. Write the "
                "manifest again with Lhotse."
            ) from None
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        yield from ((number, row) for row in rows)


def _rows_of(item: Item, recordings: dict[str, Item]) -> Iterator[Item]:
    if "sources" in item:
        yield _row({"id": item["id"], "start": 0, "duration": item["duration"]}, item)
    elif "recording_id" in item:
        yield _row(item, recordings[str(item["recording_id"])])
    elif "tracks" in item:
        for cut in _joined_cuts(item):
            yield from _rows_of(cut, recordings)
    else:
        supervisions = item.get("supervisions") or [{"start": 0, "duration": item["duration"]}]
        for supervision in supervisions:
            placed = {
                "id": item["id"] if len(supervisions) == 1 else supervision["id"],
                "start": round(_seconds(item, "start") + _seconds(supervision, "start"), 8),
                "channel": item.get("channel"),
                "custom": custom_fields(item) | custom_fields(supervision),
            }
            if isinstance(placed["channel"], list):  # Each speaker may have a channel of the cut.
                placed["channel"] = supervision.get("channel", placed["channel"])
            yield _row(supervision | placed, item["recording"])


def _joined_cuts(mixed: Item) -> list[Item]:
    """Return the cuts that were padded or appended to each other. Real mixtures are refused."""
    _refuse_transforms(mixed)
    tracks = [track for track in mixed["tracks"] if track.get("type") != "PaddingCut"]
    spans = sorted((t.get("offset", 0), _seconds(t["cut"], "duration")) for t in tracks)
    for (start, duration), (next_start, _) in itertools.pairwise(spans):
        if start + duration > next_start + _OVERLAP_SECONDS:
            raise ValueError(
                "this cut plays several recordings at once. Store it with Lhotse's save_audios "
                "first, or use the manifest from before mixing."
            )
    cuts = [track["cut"] for track in tracks]
    return [cut for cut in cuts if cut.get("supervisions")] or cuts


def _refuse_transforms(item: Item) -> None:
    for transform in item.get("transforms") or ():
        if transform["name"] != _HARMLESS_TRANSFORM:
            raise ValueError(
                f"the recording has the transform {transform['name']}, which is not applied here. "
                "Use the manifest from before augmentation; data.speeds changes the speed."
            )


def _seconds(item: Item, key: str) -> float:
    """A supervision may begin before its cut, so this may be negative."""
    try:
        return float(item[key])
    except (TypeError, ValueError):
        raise ValueError(f"'{key}' is {item[key]!r:.40}. Write a number of seconds.") from None


def _row(supervision: Item, recording: Item) -> Item:
    _refuse_transforms(recording)
    clip = _source(recording["sources"], supervision.get("channel"))
    start = _seconds(supervision, "start")
    duration = _seconds(supervision, "duration")
    is_whole = clip.start is None and start == 0 and duration == recording.get("duration")
    row = {name: supervision.get(name) for name in ("id", "text", "speaker", "language")}
    times = {"start": None if is_whole else (clip.start or 0) + start, "duration": duration}
    return (
        row
        | times
        | {"audio": clip.file, "channel": clip.channel, EXTRA: custom_fields(supervision)}
    )


def _source(sources: list[Item], wanted: int | list[int] | None) -> Clip:
    """Return the file that holds the `wanted` channels of a recording, and the channel in it."""
    if wanted is None:
        wanted = [channel for source in sources for channel in source["channels"]]
    channels = set(map(int, wanted if isinstance(wanted, list) else [wanted]))
    for source in sources:
        held = [int(channel) for channel in source["channels"]]
        if channels == set(held) or (len(channels) == 1 and channels <= set(held)):
            index = None if channels == set(held) else held.index(*channels)
            if source["type"] == "file":
                return Clip(source["source"], index)
            if source["type"] == "command":
                return decoded_file(source["source"]).pick(index)
            raise ValueError(
                f"the audio is of the type {source['type']!r}. Store it in files with Lhotse's "
                "save_audios first."
            )
    raise ValueError(f"no file holds exactly the channels {sorted(channels)}. Pick one channel.")
