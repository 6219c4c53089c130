"""What `compare` reads from runs. A run may be unfinished, or training right now."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...checkpoint import folder
from ...checkpoint.direction import direction_of
from ...checkpoint.folder import Record
from ...checkpoint.live import retrying
from ...checkpoint.retention import Retention
from ...checkpoint.run_folder import UNREADABLE, RunFolder
from ...config.document import flatten
from ...errors import InputError
from ...recipe.loading import CONFIG, stored_recipe, stored_values
from ...recipe.task_lookup import TASKS
from ...text.significance import BY_UTTERANCE, paired_bootstrap

SPLITS = ("dev", "test")


@dataclass(frozen=True)
class RunSummary:
    path: Path
    settings: dict[str, Any]  # by dotted key; empty for a script's run
    step: int
    seconds: float | None  # of training, up to the newest checkpoint
    metric: str | None  # what ranks its checkpoints
    best: Record | None  # of the validations
    last: Record | None
    results: dict[str, Any] | None  # None if it is unfinished

    @classmethod
    def read(cls, path: Path) -> "RunSummary":
        """Read the run in `path`. Raises `InputError` if there is none."""
        run = RunFolder(path)
        if folder.is_checkpoint(path):
            raise InputError(f"{path} is one model. Name the folder that 'train --out' wrote.")
        if not (run.config.is_file() or run.store.folders()):
            if path.is_dir() and any(path.glob(f"*/{CONFIG}")):
                raise InputError(f"{path} is a folder of runs. To compare them, write {path}/*.")
            problem = "it is not a run" if path.exists() else "there is no such folder"
            raise InputError(f"{path}: {problem}. Name the folder that 'train --out' wrote.")
        settings = _settings_of(run)
        saved = run.store.records()
        ranking = run.store.retention()
        if not saved:
            metric = settings.get("checkpoint.metric")
            mode = settings.get("checkpoint.mode")
            ranking = Retention(metric=metric, mode=mode or direction_of(metric or "") or "min")
        by_step = {record.iteration: record for record in (*saved, *_logged(run))}
        records = [by_step[step] for step in sorted(by_step)]
        scored = [
            r for r in records if math.isfinite(r.metrics.get(ranking.metric or "", math.nan))
        ]
        return cls(
            path,
            settings,
            step=max(by_step, default=0),
            seconds=_training_seconds(run),
            metric=ranking.metric,
            best=next(iter(ranking.ranked(scored)), None),
            last=scored[-1] if scored else None,
            results=run.final_results(),
        )

    def final_scores(self, split: str) -> dict[str, float]:
        """The bundle's scores on a split. Named sets add theirs as `NAME/SCORE`."""
        scores = (self.results or {}).get(split, {})
        named = {
            f"{name}/{k}": v for name, one in scores.get("sets", {}).items() for k, v in one.items()
        }
        return {name: value for name, value in (scores | named).items() if isinstance(value, float)}


def differing_settings(runs: Sequence[RunSummary]) -> list[str]:
    """The keys whose values are not the same in all runs of the tasks that have them."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    sections = list(dict.fromkeys(key.partition(".")[0] for key in keys))

    def differs(key: str) -> bool:
        tasks = [run.settings.get("task") for run in runs if key in run.settings]
        values = [run.settings.get(key) for run in runs if run.settings.get("task") in tasks]
        return any(value != values[0] for value in values)

    return sorted(filter(differs, keys), key=lambda key: sections.index(key.partition(".")[0]))


def wer_differences(runs: Sequence[RunSummary]) -> Iterator[dict[str, Any]]:
    """Test each finished recogniser against the first of them, on each split that both have.

    An entry has the fields of a `Difference`, or says under `not_tested` why there is none.
    """
    for split in SPLITS:
        scored = [run for run in runs if "wer" in run.final_scores(split)]
        for run in scored[1:]:
            entry = {"split": split, "run": str(run.path), "against": str(scored[0].path)}
            first, second = ((r.results or {})[split].get(BY_UTTERANCE) for r in (scored[0], run))
            try:
                difference = paired_bootstrap(first, second)
            except UNREADABLE:  # An earlier release stored none.
                yield entry | {"not_tested": "errors not stored"}
            else:
                yield entry | (
                    asdict(difference) if difference else {"not_tested": "other utterances"}
                )


def _settings_of(run: RunFolder) -> dict[str, Any]:
    if not run.config.is_file():
        return {}
    files = {CONFIG: run.config.read_bytes()}
    try:
        values = stored_values(files)
    except (*UNREADABLE, AttributeError):
        raise InputError(
            f"{run.config} is not a run's recipe. If it is damaged, copy the one in a checkpoint."
        ) from None
    # Parsing gives the keys of later releases their defaults. A user's task would import Paddle.
    if str(values.get("task")) in TASKS:
        with suppress(InputError):
            values = stored_recipe(files, run.path).as_dict()
    return dict(flatten(values))


def _logged(run: RunFolder) -> Iterator[Record]:
    """The rows of `metrics.jsonl`, which has every validation, also of pruned checkpoints."""
    with suppress(FileNotFoundError), run.metrics.open("rb") as lines:
        for line in lines:
            with suppress(*UNREADABLE, AttributeError, OverflowError):  # It may be half written.
                row = {name: float(value) for name, value in json.loads(line).items()}
                yield Record(int(row["step"]), int(row["epoch"]), row, time="")


@retrying
def _training_seconds(run: RunFolder) -> float | None:
    for record in run.store.records()[-1:]:
        state = folder.read_manifest(run.store.path / record.name)["state"]
        if elapsed := state.get(folder.TRAINER, {}).get("elapsed"):  # An imported one has none.
            return elapsed[1]
    return None
