"""The train, dev and test sets that a recipe's `data:` names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, abridge
from ..files import cache_home
from ..process.cores import cores
from ..storage import Location, StoreError, is_url
from ..terminal import log
from .cache.arrays import key_of
from .corpora import read_corpus
from .remote_listings import read_remote
from .screening import Split, segment_key
from .settings import DataSettings
from .shards.opening import open_shards
from .shards.reading import DAMAGED, find_damaged
from .source_keys import Source, WeightedSource, location_of
from .sources import read_source
from .sources.rules import Rules
from .utterance import Utterance

_DEV_SHARE = 0.05
_MAX_DEV_UTTERANCES = 2000

# Overrides for a stored model: its training machine and listings say nothing about a new source.
FORGET_LISTINGS = tuple(
    f"data.{key}=" for key in ("cache", "workers", "encoding", "columns", "time_unit", "audio_dir")
)


def cache_of(data: DataSettings) -> Path:
    """Return the cache folder: `data.cache`, or else the user's default."""
    return data.cache or cache_home()


def workers_of(data: DataSettings) -> int:
    """Return how many processes prepare the data before training."""
    return data.workers or cores()


def rules_of(data: DataSettings) -> Rules:
    """Return the rules by which a run with these settings reads its listings."""
    return Rules(
        encoding=data.encoding,
        columns=data.columns or {},
        time_unit=data.time_unit,
        audio_dir=data.audio_dir,
        cache=cache_of(data),
    )


def sources_of(data: DataSettings, name: str) -> list[tuple[str, WeightedSource]]:
    """Return the sources under the key `name`, each with the name of its part of that split."""
    value = getattr(data, name)
    if isinstance(value, dict):
        return [
            (
                f"{name}/{key}",
                one if isinstance(one, WeightedSource) else WeightedSource(source=one),
            )
            for key, one in value.items()
        ]
    if isinstance(value, tuple):
        return [(f"{name} ({entry.source})" if value[1:] else name, entry) for entry in value]
    return [(name, WeightedSource(source=value))] if value else []


def is_among(source: Source, data: DataSettings, name: str) -> bool:
    """Whether `source` is one of those under the key `name`."""

    def resolved(one: Source) -> object:
        return one.resolve() if isinstance(one, Path) else str(one)

    return any(resolved(entry.source) == resolved(source) for _, entry in sources_of(data, name))


@contextmanager
def explaining_access(source: Source) -> Iterator[None]:
    """Turn the errors of a store or a disk into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or source}: {error.strerror}. Check the path.") from None
    except StoreError as error:
        suspect = "the address and the credentials" if is_url(str(error)) else "the disk"
        raise InputError(f"{error}. Check {suspect}, and run the same command again.") from None


def open_source(
    name: str, source: Source, data: DataSettings, rules: Rules, is_training: bool = False
) -> Split:
    """Return the unscreened split `name` of any kind of source. For training, shards stay lazy."""
    with explaining_access(source):
        index = open_shards(location_of(source), rules, data.max_dropped)
        if index:
            if is_training:
                return Split(name, [index[number] for number in index.sample], index=index)
            return Split(name, list(index))
        if not isinstance(source, Location):
            return Split(name, read_source(source, rules))
        path = source.local_path
        return Split(name, read_source(path, rules) if path else read_remote(source, rules))


def read_new_source(source: Source, data: DataSettings) -> list[Utterance]:
    """Return the unscreened utterances of a `source` that `data` need not name."""
    return open_source(str(source), source, data, rules_of(data)).utterances


def open_splits(data: DataSettings) -> dict[str, Split]:
    """Return each unscreened split that `data` names."""
    splits = {}
    if not data.train:
        if not data.corpus:
            raise InputError("the recipe names no data. Set data.train, or data.corpus.")
        listings = read_corpus(data.corpus, data.corpus_dir, data.corpus_url, cache_of(data))
        splits = {name: Split(name, listing) for name, listing in listings.items()}
    for name in ("train", "dev", "test"):
        if getattr(data, name):
            splits[name] = open_split(data, name)
    return splits


def open_split(data: DataSettings, name: str) -> Split:
    """Return the unscreened split of all sources under the key `name`."""
    parts = []
    for part_name, entry in sources_of(data, name):
        part = open_source(part_name, entry.source, data, rules_of(data), name == "train")
        part.weight = entry.weight
        for utterance in part.utterances:
            utterance.language = utterance.language or entry.language
        if part.index:
            part.index.language = entry.language
        parts.append(part)
    return Split.join(name, parts)


def drop_damaged(split: Split, data: DataSettings) -> None:
    """Read the packed utterances of `split`, and drop those that do not match their checksum."""
    packed = [u for u in split.utterances if u.packed]
    damaged = {u.packed for u in find_damaged(packed, data.read_timeout.seconds)}
    if damaged:
        split.apply(lambda utterance: DAMAGED if utterance.packed in damaged else None)


def cut_dev(train: Split, seed: int) -> Split:
    """Move a seeded share of `train` into a dev set, whatever the order of its lines."""
    if len(train.utterances) == 1:
        log.warning("data.dev is not set, so the only training utterance serves for it too.")
        return Split("dev", list(train.utterances))
    count = min(_MAX_DEV_UTTERANCES, max(1, round(_DEV_SHARE * len(train.utterances))))
    ids = [utterance.id for utterance in train.utterances]
    ids.sort(key=lambda utterance_id: key_of(seed, utterance_id))
    chosen = set(ids[:count])
    dev = Split("dev", [u for u in train.utterances if u.id in chosen])
    train.remove(chosen)
    log.info(
        "data.dev is not set, so %d training utterances became the dev set (seed %d).",
        len(dev.utterances),
        seed,
    )
    return dev


def warn_of_overlap(train: Sequence[Utterance], other: Split) -> list[str]:
    """Warn about recordings in `other` that are also in `train`, and return their ids.

    Recordings are compared by content, so a copy under another name is found too.
    """
    trained = {(u.digest, segment_key(u)) for u in train}
    shared = [u.id for u in other.utterances if (u.digest, segment_key(u)) in trained]
    if shared:
        log.warning(
            "%s and train overlap in %d recordings (%s), so its scores will be too optimistic.",
            other.name,
            len(shared),
            abridge(shared, 3),
        )
    return shared
