"""Screens each source of a split: its texts, and then its audio."""

import dataclasses

from .screening import Split, screen
from .settings import DataSettings
from .splits import cache_of, drop_damaged, workers_of
from .texts import normalise_listing
from .utterance import Utterance


def screen_audio(data: DataSettings, name: str, listing: list[Utterance]) -> Split:
    """The utterances of a listing whose audio can be read, with their measured durations."""
    normalise_listing(data, name, listing)
    if listing and listing[0].packed:  # They were measured when they were indexed.
        split = Split(name, listing)
        drop_damaged(split, data)
        return split
    return screen(name, listing, cache_of(data), workers_of(data))


def screen_sources(data: DataSettings, listed: Split) -> Split:
    """`screen_audio` for each source. Shards to train on are checked as they are read."""
    parts = []
    for source in listed.sources:
        if source.index:
            normalise_listing(data, source.name, source.utterances)
            parts.append(source)
        else:
            screened = screen_audio(data, source.name, source.utterances)
            parts.append(dataclasses.replace(screened, weight=source.weight))
    return Split.join(listed.name, parts)
