"""What may differ when a run is resumed. Every change is applied or refused, and none ignored."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.document import flatten
from ..errors import InputError, abridge
from ..files import native_path, read_lines
from ..tasks.base import LEXICON, Task
from .loading import CONFIG, stored_task, stored_values
from .preparation import DATA
from .schema import Recipe

_FIXED = ("seed", "model.", "data.", "optimizer.name", "train.microbatches", "train.freeze")
# These say where the data is and how to check it. Whether it is the same is told by its content.
_FREE = {
    *("data.corpus", "data.corpus_dir", "data.corpus_url", "data.train", "data.dev", "data.test"),
    "data.lexicon",
    *("data.encoding", "data.max_seconds", "data.max_dropped", "data.cache", "data.workers"),
}


class Earlier:
    """The recipe and the data that a checkpoint was trained with."""

    def __init__(self, files: Mapping[str, bytes], run: Path, task: Task) -> None:
        self.files, self._run = files, run
        if CONFIG not in files or DATA not in files:
            raise InputError(f"{run} holds checkpoints that no recipe wrote. Choose another --out.")
        if (name := stored_values(files)["task"]) != task.recipe.task:
            raise self._refusal([f"task was {name}, and is now {task.recipe.task}"])
        # Parsed again, so that keys added by a later release have their defaults.
        self.recipe: Recipe = stored_task(files, run).recipe

    def complete(self, recipe: Recipe) -> Recipe:
        """Fill in what was settled at the first start."""
        microbatches = recipe.train.microbatches or self.recipe.train.microbatches
        total = recipe.schedule.total or self.recipe.schedule.total
        recipe = recipe.with_values("train", microbatches=microbatches)
        return recipe.with_values("schedule", total=total)

    def accept(self, recipe: Recipe) -> list[str]:
        """The changes to apply, in words. Raises for those that would make it another run."""
        then, now = dict(flatten(self.recipe.as_dict())), dict(flatten(recipe.as_dict()))
        changes = {
            key: f"{key} was {_shown(then.get(key))}, and is now {_shown(now.get(key))}"
            for key in then | now
            if then.get(key) != now.get(key)
        }
        fixed = [
            text for key, text in changes.items() if key.startswith(_FIXED) and key not in _FREE
        ]
        if path := now.get("data.lexicon"):
            entries = "".join(read_lines(Path(native_path(path)), recipe.data.encoding)).encode()
            fixed += [f"{path} has other entries"] * (entries != self.files.get(LEXICON))
        elif "data.lexicon" in changes:
            fixed.append(changes["data.lexicon"])
        if fixed:
            raise self._refusal(fixed)
        return list(changes.values())

    def check_data(self, identity: bytes) -> None:
        then, now = json.loads(self.files[DATA]), json.loads(identity)
        differences = [text for name in then for text in _differences(name, then[name], now[name])]
        if differences:
            raise self._refusal(differences)

    def _refusal(self, differences: list[str]) -> InputError:
        listed = "".join(f"\n  {difference}" for difference in differences)
        return InputError(
            f"the run in {self._run} cannot go on with these changes:{listed}\nUndo them to resume "
            f"(its recipe is {self._run / CONFIG}), or train a new run with another --out."
        )


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)


def _differences(split: str, then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    if then["utterances"] != now["utterances"]:
        found = [
            f"the {split} data had {then['utterances']} utterances, and has {now['utterances']}"
        ]
    else:
        aspects = [
            aspect for aspect in ("audio", "texts", "speakers") if then[aspect] != now[aspect]
        ]
        found = [f"the {split} data differs in its {' and '.join(aspects)}"] if aspects else []
    for verb, have, lack in (("gain", now, then), ("lose", then, now)):
        symbols = [repr(c) for c in have["characters"] if c not in lack["characters"]]
        if symbols and split == "train":
            found.append(f"the tokens would {verb} {abridge(symbols, 10)}")
    return found
