"""Drops the utterances that a task cannot use."""

import dataclasses

from ..errors import InputError
from ..tasks.base import Task
from .features import nearest_to_normal
from .screening import Split, screen
from .settings import DataSettings
from .splits import cache_of, cut_dev, drop_damaged, workers_of
from .texts import normalise_listing, warn_of_texts, warn_of_unknown_tokens
from .utterance import Utterance

_LONGEST_SCORED = 5  # times data.max_seconds


def screen_audio(
    data: DataSettings, name: str, listing: list[Utterance], audio_reading: int | None = None
) -> Split:
    """The utterances of a listing whose audio can be read, with their measured durations.

    `audio_reading` replaces `data.reading` for the audio, while the text keeps the model's form.
    """
    normalise_listing(data, name, listing)
    if listing and listing[0].packed:  # They were measured when they were indexed.
        drop_damaged(split := Split(name, listing), data)
        return split
    return screen(name, listing, cache_of(data), workers_of(data), audio_reading or data.reading)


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


def set_dev_aside(task: Task, train: Split) -> Split:
    """Move the dev set of a recipe without `data.dev` out of the screened `train`."""
    dev = cut_dev(train, task.recipe.seed)
    drop_damaged(dev, task.data)
    dev.refuse_if_depleted(max_dropped=1)
    warn_of_unknown_tokens(task, dev)
    return dev


def screen_for_task(task: Task, split: Split, is_training: bool) -> Split:
    """Apply the task's rules. Scored data is never dropped as too long, which would bias it."""
    limit, speeds = task.data.max_seconds, task.assets.frontend.speeds

    def reason(utterance: Utterance) -> str | None:
        if not is_training and utterance.seconds > _LONGEST_SCORED * limit:
            raise InputError(
                f"{utterance.place}: {utterance.id} lasts {utterance.seconds:.0f} s, too long to "
                "score in one piece. List segments with start and duration, or raise "
                "data.max_seconds."
            )
        if is_training and utterance.seconds > limit:
            return f"too long: {utterance.seconds:.1f} s, and data.max_seconds is {limit:g}"
        return task.reject(utterance, speeds[nearest_to_normal(speeds)] if is_training else None)

    split.apply(reason)
    is_pretrained = bool(getattr(task.recipe.model, "pretrained", None))
    split.log_conversions(task.data.sample_rate, is_rate_fixed=is_pretrained)
    warn_of_texts(task, split)
    if not is_training:
        warn_of_unknown_tokens(task, split)
    return split
