"""Everything that is done to a recipe's data before the first step. Needs no Paddle."""

import dataclasses
import functools
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jsonlines
import numpy as np

from ..assets import Assets
from ..audio.bandwidth import bandwidth
from ..checkpoint.run_folder import RunFolder
from ..data.augmentation import Augmentation
from ..data.batching.mixture import Mixture
from ..data.batching.plan import Batching
from ..data.features import SplitFeatures
from ..data.frontends.mel import MelData
from ..data.identity import identity_of
from ..data.screening import Dropped, Split
from ..data.source_screening import screen_sources
from ..data.splits import open_splits, warn_of_overlap
from ..data.texts import normalise_utterance
from ..data.utterance import Utterance
from ..decoding.settings import SegmentKeys
from ..errors import InputError
from ..files import replacing
from ..process.environment import rank
from ..recipe.loading import stored_task
from ..recipe.task_building import create_task, spec_for
from ..recipe.task_lookup import find_task
from ..schema import Recipe
from ..tasks.base import Task
from ..tasks.screening import screen_for_task, set_dev_aside
from ..terminal import log

DATA = "data.json"
_NAMED_IN_LOG = 10
_TEXTS_FOR_SUBWORDS = 500_000
_MEASURED_FOR_BANDWIDTH = 50  # recordings
_ENOUGH_BANDWIDTH = 0.85  # of the model's. A recorder's own filter takes up to a tenth.


@dataclass(frozen=True)
class Splits:
    """The screened train, dev and test sets."""

    by_name: dict[str, Split]
    task: Task  # by whose rules they were screened
    identity: dict[str, Any]  # of each split's content
    dropped_before: set[tuple[str, str]]  # (split, id), as the run's previous start listed them
    is_dev_cut_from_train: bool
    mixture: Mixture | None  # the training set, if it has shards or weights

    def trained_identity(self) -> bytes:
        """The content of a checkpoint's `data.json`: what a resumed run has to find again."""
        return json.dumps({name: self.identity[name] for name in ("train", "dev")}).encode()

    def decoding_files(self) -> dict[str, bytes]:
        """The word list and the language model that the recipe asks for."""
        decode = getattr(self.task.recipe, "decode", None)
        if not isinstance(decode, SegmentKeys):
            return {}
        texts = [utterance.text for utterance in self.by_name["train"].utterances]
        keys = [key for key in ("lm", "words") if getattr(decode, key, None) == "train"]
        if keys and self.mixture and len(texts) < len(self.mixture):
            log.warning(
                "decode.%s is made from a sample of %d training texts. For all %d, name a file.",
                keys[0],
                len(texts),
                len(self.mixture),
            )
        return decode.decoding_files(texts, self.task.data.unicode_form)

    def newly_dropped(self, names: Collection[str]) -> list[Dropped]:
        return [
            dropped
            for name, split in self.by_name.items()
            for dropped in split.dropped
            if name in names and (name, dropped.utterance.id) not in self.dropped_before
        ]


def batching_of(recipe: Recipe) -> Batching:
    speeds = getattr(recipe.data, "speeds", (1.0,))
    return Batching(recipe.data.batch_seconds, recipe.train.microbatches or 1, speeds)


def task_for_screening(task_class: type[Task], recipe: Recipe, train: Split) -> Task:
    """A new run's task, with a tokenizer that is learned from the text of `train`."""
    spec = spec_for(task_class, recipe.model)
    learns_subwords = getattr(recipe.data, "tokens", None) in ("sentencepiece", "words")
    further = _beyond_the_samples(recipe, train) if learns_subwords else []
    assets = spec.learn_assets(recipe, [*train.utterances, *further])
    return create_task(recipe, assets, with_network=False, task_class=task_class)


def _beyond_the_samples(recipe: Recipe, train: Split) -> list[Utterance]:
    """More utterances of large shards, from each source by its share of an epoch."""
    sizes = [len(source.index or source.utterances) * source.weight for source in train.sources]
    further = []
    for source, size in zip(train.sources, sizes, strict=True):
        if source.index:
            numbers = source.index.spread(round(_TEXTS_FOR_SUBWORDS * size / sum(sizes)))
            further += [source.index[n] for n in np.setdiff1d(numbers, source.index.sample)]
    for utterance in further:
        normalise_utterance(recipe.data, utterance)
    return further


def read_splits(recipe: Recipe, run: RunFolder, stored: Mapping[str, bytes] | None) -> Splits:
    """Read and screen the data. Writes to the run only to explain a refusal.

    `stored` are the files of the checkpoint to resume from, whose tokens decide what is too short.
    """
    listed = open_splits(recipe.data)
    splits = {name: screen_sources(recipe.data, split) for name, split in listed.items()}
    if stored:
        task = stored_task(recipe, stored, with_network=False)
    else:
        task = task_for_screening(find_task(recipe.document), recipe, splits["train"])
    for name, split in splits.items():
        screen_for_task(task, split, is_training=name == "train")
    try:
        for split in splits.values():
            split.refuse_if_depleted(task.data.max_dropped)
    except InputError as error:
        _write_dropped(run, splits)
        raise InputError(f"{error} All are listed {_where_listed(run)}.") from None
    is_dev_cut = "dev" not in splits
    if is_dev_cut:
        splits["dev"] = set_dev_aside(task, splits["train"])
    identity = {name: identity_of(split) for name, split in splits.items()}
    mixture = None
    if Mixture.is_needed_for(splits["train"]):
        normalise = functools.partial(normalise_utterance, task.data)
        mixture = Mixture(splits["train"], task.data.max_seconds, normalise)
        identity["train"] |= {"utterances": len(mixture), "sources": mixture.identity}
    return Splits(splits, task, identity, _read_dropped(run), is_dev_cut, mixture)


def extract_features(screened: Splits, run: RunFolder) -> dict[str, SplitFeatures]:
    """Report what each split holds, and compute the features that are cached."""
    splits = screened.by_name
    frontend = screened.task.assets.frontend
    _write_dropped(run, splits)
    for name in splits.keys() - ({"train", "dev"} if screened.is_dev_cut_from_train else {"train"}):
        warn_of_overlap(splits["train"].utterances, splits[name])
    for name, split in splits.items():
        _log_split(split, run, screened.mixture if name == "train" else None)
    augmentation = Augmentation.of(frontend.data)
    train = SplitFeatures(
        frontend, splits["train"], frontend.speeds, screened.mixture, augmentation
    )
    return {
        name: train if name == "train" else SplitFeatures(frontend, split)
        for name, split in splits.items()
    }


def fit_assets(task: Task, train: SplitFeatures) -> Assets:
    """The assets for the training utterances that have passed the screening."""
    utterances = [*train.screened, *(train.mixture.examples() if train.mixture else ())]
    return dataclasses.replace(
        task.assets,
        frontend=task.assets.frontend.fit(train.sample()),
        tokenizer=task.tokens.refit(utterances),
        speakers=task.model_spec.speakers_of(utterances),
        bandwidth=_check_bandwidth(task.data, train) if isinstance(task.data, MelData) else None,
    )


def _check_bandwidth(data: MelData, train: SplitFeatures) -> float:
    """Return the training recordings' bandwidth in Hz, and warn if the model has more."""
    measured = bandwidth(train.sample_recordings(_MEASURED_FOR_BANDWIDTH), data.sample_rate)
    highest = data.fmax or data.sample_rate / 2
    if measured < _ENOUGH_BANDWIDTH * highest:
        log.warning(
            "the training recordings are empty above %.1f kHz, and the model reaches %.1f kHz, so "
            "it may sound as dull as they do. Use recordings with more bandwidth if you can, "
            "or choose a model of a lower sample rate.",
            measured / 1000,
            highest / 1000,
        )
    return measured


def warn_of_overlong(
    utterances: Sequence[Utterance], durations: np.ndarray, batching: Batching
) -> None:
    """Name the training utterances that do not fit into a batch."""
    seconds = durations / min(batching.speeds)
    if count := int((seconds > batching.batch_seconds).sum()):
        longest = utterances[int(seconds.argmax())]
        log.warning(
            "%d training utterances are longer than data.batch_seconds (%g), so each makes a "
            "larger batch by itself. The longest is %s (%s), with %.1f s. If memory is short, "
            "lower data.max_seconds to drop them.",
            count,
            batching.batch_seconds,
            longest.id,
            longest.place,
            seconds.max(),
        )


def _log_split(split: Split, run: RunFolder, mixture: Mixture | None) -> None:
    if mixture:
        for line in mixture.describe():
            log.info("%s", line)
    else:
        for part in split.sources:
            count = len(part.utterances)
            log.info("%s: %d utterances, %.1f minutes.", part.name, count, part.seconds / 60)
    for dropped in split.dropped[:_NAMED_IN_LOG]:
        log.warning("dropped %s", dropped)
    if (more := len(split.dropped) - _NAMED_IN_LOG) > 0:
        log.warning("dropped %d more; all are listed %s.", more, _where_listed(run))
    for advice in split.advice:
        log.info("%s", advice)


def _where_listed(run: RunFolder) -> str:
    return "by 'paddlespeech-ckpt data check'" if run.is_read_only else f"in {run.dropped}"


def _read_dropped(run: RunFolder) -> set[tuple[str, str]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        rows = map(json.loads, run.dropped.read_bytes().splitlines())
        return {(row["split"], row["id"]) for row in rows}
    return set()


def _write_dropped(run: RunFolder, splits: dict[str, Split]) -> None:
    if rank() == 0 and not run.is_read_only:
        rows = [{"split": name} | d.to_json() for name, s in splits.items() for d in s.dropped]
        with replacing(run.dropped) as file:
            jsonlines.Writer(file, dumps=json.dumps).write_all(rows)
