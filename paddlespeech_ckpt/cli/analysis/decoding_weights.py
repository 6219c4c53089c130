"""`tune`: reads a stored recogniser's dev set, and searches for its best decoding weights."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...data.features import SplitFeatures
from ...data.screening import Split
from ...data.source_keys import Source
from ...data.source_screening import screen_audio, screen_sources
from ...data.splits import FORGET_LISTINGS, is_among, open_splits, read_new_source
from ...decoding.settings import DecodeSettings
from ...decoding.weight_search import CANDIDATES, Trial, tune
from ...errors import InputError
from ...inference.bundle import open_model
from ...job.preparation import DATA, identity_of
from ...tasks.base import Task
from ...tasks.screening import screen_for_task, set_dev_aside
from ...terminal import log


def tune_model(
    path: Path, source: Source | None, device: str, overrides: Sequence[str]
) -> list[Trial]:
    """Tune the model at `path` on `source`, or on its recipe's dev set."""
    reset = FORGET_LISTINGS if source else ()
    task, network = open_model(path, device, overrides=[*reset, *overrides])
    # This imports Paddle, which `open_model` has now tuned for this CPU.
    from .redecoding import Redecoder, SearchingTask

    settings = getattr(task.recipe, "decode", None)
    if not (isinstance(settings, DecodeSettings) and isinstance(task, SearchingTask)):
        raise InputError(
            f"{path} is no CTC recogniser or transducer, so it has no decoding weights that 'tune' "
            "can find. Compare settings with 'evaluate' and --set."
        )
    keys = task.search.weights_in_use()
    if not keys:
        raise InputError(
            f"{path} decodes greedily, which has no weights to tune. Set decode.lm or "
            "decode.hotwords, with a decode.method other than greedy."
        )
    if source:
        listing = read_new_source(source, task.data)
        split = _screened(task, screen_audio(task.data, str(source), listing))
    else:
        split = _dev_set(task)
    _refuse_test_set(task, split, source)
    for dropped in split.dropped:
        log.warning("not scored: %s", dropped)
    log.info("Tuning %s on %d utterances.", ", ".join(keys), len(split.utterances))
    redecoder = Redecoder(task, network, SplitFeatures(task.assets.frontend, split))

    def score(weights: Mapping[str, float]) -> tuple[float, float]:
        wer, cer = redecoder.score(weights)
        values = ", ".join(f"{key} {value:g}" for key, value in weights.items())
        log.info("%s: WER %.2f%%, CER %.2f%%", values, 100 * wer, 100 * cer)
        return wer, cer

    trials = tune({key: getattr(settings, key) for key in keys}, score)
    for key, value in trials[-1].weights.items():
        if value == max(CANDIDATES[key]) and key != "attention_weight":
            log.warning("no decode.%s above %g was tried. A higher one may be better.", key, value)
    return trials


def _screened(task: Task, split: Split, is_training: bool = False) -> Split:
    screen_for_task(task, split, is_training=is_training)
    split.refuse_if_depleted(task.data.max_dropped)
    return split


def _dev_set(task: Task) -> Split:
    """The dev set that the run had: the recipe's, or the same cut from its training set."""
    try:
        listed = open_splits(task.data)
    except InputError as error:
        raise InputError(f"{error} Or give 'tune' a dev set as SOURCE.") from None
    if "dev" in listed:
        return _screened(task, screen_sources(task.data, listed["dev"]))
    train = screen_sources(task.data, listed["train"])
    return set_dev_aside(task, _screened(task, train, is_training=True))


def _refuse_test_set(task: Task, split: Split, source: Source | None) -> None:
    """The test set is known by its path, and by the digest of its audio if it has moved."""
    test = json.loads(task.assets.decoding_files.get(DATA, b"{}")).get("test", {})
    is_named = source and is_among(source, task.data, "test")
    if is_named or test.get("audio") == identity_of(split)["audio"]:
        raise InputError(
            f"{split.name} is this model's test set, and weights tuned on it would make its "
            "score too good. Give 'tune' a dev set as SOURCE."
        )
