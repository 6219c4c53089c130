"""The recordings that the arguments name: files, standard input, folders and listings."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...audio.io import SUFFIXES, is_pipe, open_audio
from ...audio.recordings import Excerpt, Recording, read_recording
from ...data.settings import DataSettings
from ...data.shards.reading import DAMAGED, fetch
from ...data.source_keys import as_source
from ...data.splits import read_new_source
from ...data.utterance import Utterance
from ...errors import InputError
from ...storage import is_url
from ...terminal import log, one_line
from ...text.transcript import Transcript

STDIN = "-"
_LISTING_SUFFIXES = (
    ".csv",
    ".gz",
    ".json",
    ".jsonl",
    ".list",
    ".parquet",
    ".scp",
    ".tar",
    ".tsv",
    ".txt",
)


@dataclass(frozen=True)
class Item:
    recording: Recording | Utterance  # An utterance lies in a shard, and has to be fetched.
    path: str
    id: str | None = None  # from a listing
    is_named: bool = False  # by an argument of its own
    language: str | None = None  # from a listing
    row: Utterance | None = None  # if a listing names the file


def is_listing(name: str) -> bool:
    """Whether an argument stands for several recordings. PaddleSpeech writes `manifest.test`."""
    path = Path(name)
    suffix = path.suffix.lower()
    is_manifest = suffix in _LISTING_SUFFIXES or (
        path.stem == "manifest" and suffix not in SUFFIXES
    )
    return path.is_dir() or is_manifest or is_url(name)


def check_files(names: Sequence[str], channel: int | None) -> None:
    """Raise an `InputError` for the first named file that cannot be opened as audio."""
    for name in names:
        if name == STDIN and sys.stdin.isatty():
            raise InputError("standard input is a terminal. Pipe audio into it, or name a file.")
        if name != STDIN and not is_pipe(name) and not is_listing(name):
            with open_audio(name, channel):
                pass


def read_items(names: Sequence[str], data: DataSettings, channel: int | None) -> list[Item]:
    """Return the recordings in order. A listed one that cannot be opened gets a warning."""
    items = []
    for name in names:
        if is_listing(name):
            items += _read_listing(name, data, channel)
        else:
            items.append(Item(sys.stdin.buffer if name == STDIN else name, name, is_named=True))
    return items


def _read_listing(name: str, data: DataSettings, channel: int | None) -> list[Item]:
    items = []
    folder = Path(name).absolute()
    for utterance in read_new_source(as_source(name), data):
        if utterance.packed:
            items.append(Item(utterance, utterance.id, utterance.id, language=utterance.language))
            continue
        excerpt = Excerpt(utterance.audio, utterance.start, utterance.duration, utterance.channel)
        try:
            with read_recording(excerpt, data.sample_rate, channel):
                pass
        except InputError as error:
            _warn_of_skipping(str(error))
            continue
        audio = Path(utterance.audio)
        if Path(utterance.source) == folder and audio.is_relative_to(folder):  # It has no listing.
            items.append(Item(excerpt, str(name / audio.relative_to(folder))))
        else:
            item = Item(excerpt, utterance.audio, utterance.id, language=utterance.language)
            items.append(replace(item, row=utterance))
    if not items:
        raise InputError(f"{name}: none of its recordings can be read. See the warnings above.")
    return items


def _warn_of_skipping(cause: str) -> None:
    log.warning("not transcribed: %s", one_line(cause))


def fetched(items: Sequence[Item], data: DataSettings) -> list[Item]:
    """Return `items`, with the bytes of those in shards. A damaged one gets a warning instead."""
    packed = [item.recording for item in items if isinstance(item.recording, Utterance)]
    contents = iter(fetch(packed, data.read_timeout.seconds))
    ready = []
    for item in items:
        if not isinstance(item.recording, Utterance):
            ready.append(item)
        elif content := next(contents):
            ready.append(replace(item, recording=content))
        else:
            _warn_of_skipping(f"{item.recording.audio}: {item.id}: {DAMAGED}")
    return ready


def transcribed(
    items: Sequence[Item], transcribe_all: Callable[..., list[Transcript]]
) -> Iterator[tuple[Item, Transcript]]:
    """Yield each item with its transcript. A listed one that fails to decode gets a warning."""
    for is_named, neighbours in itertools.groupby(items, lambda item: item.is_named):
        group = list(neighbours)
        try:
            recordings = [item.recording for item in group]
            transcripts = transcribe_all(recordings, languages=[item.language for item in group])
        except InputError as error:
            if is_named:
                raise
            if len(group) == 1:
                _warn_of_skipping(f"{group[0].id or group[0].path}: {error}")
            else:  # The others should not be lost with it.
                for item in group:
                    yield from transcribed([item], transcribe_all)
        else:
            yield from zip(group, transcripts, strict=True)
