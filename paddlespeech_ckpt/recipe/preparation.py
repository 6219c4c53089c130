"""Everything that is done to a recipe's data before the first step. Needs no Paddle."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jsonlines
import xxhash

from ..data.screening import Split, segment_key
from ..data.splits import cut_dev, read_listings, warn_of_overlap
from ..errors import InputError
from ..files import replacing
from ..runtime.environment import rank
from ..tasks.base import Task
from ..tasks.examples import Examples, screen_for, speeds_of
from ..terminal import log
from .run_folder import RunFolder

DATA = "data.json"
_NAMED_IN_LOG = 10


@dataclass
class Prepared:
    examples: dict[str, Examples]
    files: dict[str, bytes]  # what the task has learned from the data, and the data's identity
    inference_files: dict[str, bytes]


def prepare(task: Task, run: RunFolder, check_identity: Callable[[bytes], None]) -> Prepared:
    """`check_identity` may refuse the data before anything in the run is written."""
    listings = read_listings(task.data)
    splits = {
        name: screen_for(task, name, rows, name == "train") for name, rows in listings.items()
    }
    try:
        for split in splits.values():
            split.refuse_if_depleted(task.data.max_dropped)
    except InputError as error:
        _write_dropped(run, splits)
        raise InputError(f"{error} All are listed in {run.dropped}.") from None
    held_out = [split for name, split in splits.items() if name != "train"]
    if "dev" not in splits:
        splits["dev"] = cut_dev(splits["train"], task.recipe.seed)
    identity = json.dumps({name: _identity(splits[name]) for name in ("train", "dev")}).encode()
    check_identity(identity)
    _write_dropped(run, splits)
    for split in held_out:
        warn_of_overlap(splits["train"].utterances, split)
    for split in splits.values():
        _log_split(split, run)
    examples = {
        name: Examples(task, split, speeds_of(task) if name == "train" else (1.0,))
        for name, split in splits.items()
    }
    files = task.fit(splits["train"].utterances, examples["train"].sample_of_features())
    return Prepared(
        examples, files | {DATA: identity}, task.inference_files(splits["train"].utterances)
    )


def _identity(split: Split) -> dict[str, Any]:
    """What a resumed run has to find again. Paths are no part of it, so a corpus may move."""
    digests = {aspect: xxhash.xxh3_64() for aspect in ("audio", "texts", "speakers")}
    for u in split.utterances:
        digests["audio"].update(repr((u.digest, segment_key(u))).encode())
        digests["texts"].update(ascii((u.text, u.extra)).encode())
        digests["speakers"].update(ascii(u.speaker).encode())
    return {
        "utterances": len(split.utterances),
        "characters": "".join(sorted({c for u in split.utterances for c in u.text})),
    } | {aspect: digest.hexdigest() for aspect, digest in digests.items()}


def _log_split(split: Split, run: RunFolder) -> None:
    log.info(
        "%s: %d utterances, %.1f minutes.", split.name, len(split.utterances), split.seconds / 60
    )
    for dropped in split.dropped[:_NAMED_IN_LOG]:
        log.warning("dropped %s", dropped)
    if (more := len(split.dropped) - _NAMED_IN_LOG) > 0:
        log.warning("dropped %d more; all are listed in %s.", more, run.dropped)


def _write_dropped(run: RunFolder, splits: dict[str, Split]) -> None:
    if rank() == 0:
        rows = [{"split": name} | d.to_json() for name, s in splits.items() for d in s.dropped]
        with replacing(run.dropped) as file:
            jsonlines.Writer(file, dumps=json.dumps).write_all(rows)
