"""List, verify, average, prune or import checkpoints."""

import argparse
import dataclasses
import os
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from ..checkpoint import folder
from ..checkpoint.average import average
from ..checkpoint.direction import direction_of
from ..checkpoint.folder import Checkpoint, Record
from ..checkpoint.live import VanishedError, retrying
from ..checkpoint.maintenance import (
    examine_all,
    import_run,
    open_store,
    refuse_to_overwrite,
    sound_records,
    surplus,
)
from ..checkpoint.retention import Retention, trusted
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..errors import InputError, suggest
from ..terminal import format_score, log, print_table, say
from .options import add_action, add_json, print_json, tidy_on_signal

_HOUSEKEEPING = ("speed/", "memory/", "train/")  # metrics that the table leaves out


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, run: Any, what: str = "RUN") -> argparse.ArgumentParser:
        action = add_action(actions, name, run)
        action.add_argument("path", type=Path, metavar=what)
        add_json(action)
        return action

    listing = add("list", run_list)
    add("verify", run_verify, "RUN_OR_BUNDLE")
    average = add("average", run_average)
    prune = add("prune", run_prune)
    for action in (listing, average, prune):
        action.add_argument("--metric", help="what ranks checkpoints; default: the run's")
        action.add_argument("--mode", choices=("min", "max"), help="whether lower or higher wins")
    which = average.add_mutually_exclusive_group(required=True)
    which.add_argument("--best", type=int, metavar="N", help="the N best checkpoints")
    which.add_argument("--last", type=int, metavar="N", help="the N newest checkpoints")
    average.add_argument("--out", type=Path, required=True, help="the bundle to write")
    prune.add_argument("--keep-latest", type=int, metavar="N", help="default: the run's")
    prune.add_argument("--keep-best", type=int, metavar="K", help="default: the run's")
    prune.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    add("import", run_import, "OLD_RUN_OR_FILE").add_argument(
        "--out", type=Path, required=True, help="the run folder to write"
    )


def _open(arguments: argparse.Namespace) -> tuple[Store, Retention]:
    """Return a run's store and its retention policy, with the command's options applied."""
    store = open_store(arguments.path)
    known = {name for record in store.records() for name in record.metrics}
    if arguments.metric and arguments.metric not in known:
        raise InputError(
            f"no checkpoint has '{arguments.metric}'. {suggest(arguments.metric, known)}"
        )
    options = {"latest": "keep_latest", "best": "keep_best", "metric": "metric", "mode": "mode"}
    given = {field: getattr(arguments, option, None) for field, option in options.items()}
    changes: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    stored = store.retention()
    if arguments.metric and not arguments.mode:
        mode = direction_of(arguments.metric)
        if not mode and arguments.metric != stored.metric:
            raise InputError(
                f"the name '{arguments.metric}' does not say whether a lower or a higher value is "
                "better. Add --mode min or --mode max."
            )
        changes["mode"] = stored.mode if arguments.metric == stored.metric else mode
    return store, dataclasses.replace(stored, **changes)


def _size_of(checkpoint: Path) -> int:
    size = 0
    with suppress(FileNotFoundError):  # a live run has just pruned it
        for path in checkpoint.rglob("*"):
            size += path.stat().st_size if path.is_file() else 0
    return size


def _show(store: Store, records: list[Record], ranking: Retention, as_json: bool) -> None:
    best = ranking.ranked(trusted(records))[:1]
    sizes = [_size_of(store.path / record.name) for record in records]
    if as_json:
        print_json(
            [
                {"path": str(store.path / r.name), **r.to_json(), "bytes": size, "best": r in best}
                for r, size in zip(records, sizes, strict=True)
            ]
        )
        return
    names = {name for record in records for name in record.metrics}
    shown = sorted(n for n in names if n == ranking.metric or not n.startswith(_HOUSEKEEPING))
    shown.sort(key=lambda name: name != ranking.metric)  # A narrow terminal shows it first.
    rows = []
    for record, size in zip(records, sizes, strict=True):
        saved = record.time[:19].replace("T", " ")
        metrics = [
            format_score(n, record.metrics[n]) if n in record.metrics else "-" for n in shown
        ]
        note = ""
        if record.is_suspect:
            note = "suspect"
        elif record in best:
            note = "best"
        megabytes = f"{size / 1e6:.1f}"
        rows.append((record.name, record.epoch, saved, megabytes, *metrics[:1], note, *metrics[1:]))
    print_table(("checkpoint", "epoch", "saved (UTC)", "MB", *shown[:1], "", *shown[1:]), rows)


def run_list(arguments: argparse.Namespace) -> None:
    """Show a run's checkpoints and their metrics."""
    store, ranking = _open(arguments)
    folders, records = store.folders(), store.records()  # in this order, for a run that is live
    for name in {path.name for path in folders} - {record.name for record in records}:
        if os.path.lexists(store.path / name):
            log.warning("%s is damaged; 'ckpt verify' says how.", name)
    _show(store, records, ranking, arguments.json)


def run_verify(arguments: argparse.Namespace) -> int:
    """Check every byte against its checksum; exit 2 if any is damaged."""
    healths = examine_all(arguments.path)
    if arguments.json:
        print_json(
            [{"path": str(h.path), "ok": not h.problem, "problem": h.problem} for h in healths]
        )
    else:
        print_table(("checkpoint", "state"), ((h.path.name, h.problem or "ok") for h in healths))
    return 2 if any(health.problem for health in healths) else 0


def run_average(arguments: argparse.Namespace) -> None:
    """Write the mean of several checkpoints' weights as a bundle."""
    store, ranking = _open(arguments)
    refuse_to_overwrite(arguments.out)
    if arguments.best and not ranking.metric:
        raise InputError(f"{store.run} was trained without a metric. Pass --metric.")

    @retrying
    def write() -> list[int]:
        steps, mean = _mean_of(store, ranking, arguments.best, arguments.last)
        folder.write(arguments.out, mean)
        return steps

    with tidy_on_signal():
        steps = write()
    if arguments.json:
        print_json({"path": str(arguments.out), "steps": steps})
    else:
        say(f"{arguments.out}: the mean of steps {', '.join(map(str, steps))}")


def _mean_of(
    store: Store, ranking: Retention, best: int | None, last: int | None
) -> tuple[list[int], Checkpoint]:
    """The steps of the `best` or the `last` sound and healthy checkpoints, and their mean."""
    from ..inference.bundle import main_weights

    before = store.folders()
    count = best or last or 0
    records = trusted(sound_records(store, weights_only=True))
    candidates = ranking.ranked(records) if best else records[::-1]
    if not 0 < count <= len(candidates):
        if 0 < count <= len(before) and store.folders() != before:
            raise VanishedError(f"{store.path} has changed")
        raise InputError(
            f"cannot average {count} checkpoints: choose from 1 to {len(candidates)}. Damaged and "
            "suspect ones do not count."
        )
    chosen = sorted(candidates[:count], key=lambda record: record.iteration)
    mean = main_weights(average([store.path / record.name for record in chosen]))
    mean.files |= RunFolder(store.run).decoding_files()
    return [record.iteration for record in chosen], mean


def run_prune(arguments: argparse.Namespace) -> None:
    """Remove the checkpoints that are neither latest, best nor milestones."""
    store, retention = _open(arguments)
    with nullcontext() if arguments.dry_run else store.owned():
        removable = surplus(store, retention)
        if not arguments.dry_run:
            store.remove(removable)
    names = [record.name for record in removable]
    if arguments.json:
        kept = [path.name for path in store.folders() if path.name not in names]
        print_json({"dry_run": arguments.dry_run, "removed": names, "kept": kept})
    else:
        print("would remove" if arguments.dry_run else "removed", ", ".join(names) or "nothing")


def run_import(arguments: argparse.Namespace) -> None:
    """Convert PaddleSpeech's checkpoints into a run that a script can resume."""
    store = Store(arguments.out)
    _show(store, import_run(arguments.path, store), Retention(metric="val_loss"), arguments.json)
