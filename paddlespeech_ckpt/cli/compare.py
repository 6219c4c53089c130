"""Show how runs differ in their settings and scores."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..terminal import format_score, print_table, say
from .analysis.comparison import SPLITS, RunSummary, differing_settings, wer_differences
from .options import add_json, print_json

_LONGEST_VALUE = 24  # characters. A longer setting, such as a path, is listed below the table.
_NOTES = {
    "errors not stored": "A run of an earlier release lacks each utterance's errors. To get them,\n"
    "delete its results.json and run its train command again: that only scores it.",
    "other utterances": "Runs are tested only on the same audio with the same normalised texts.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="a folder that 'train --out' wrote; recognisers are tested against the first",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    runs = [RunSummary.read(path) for path in dict.fromkeys(arguments.runs)]
    keys = differing_settings(runs)
    differences = list(wer_differences(runs))
    reports = [_report(summary, keys) for summary in runs]
    if arguments.json:
        print_json({"runs": reports, "wer_differences": differences})
        return
    names = _short_names([summary.path for summary in runs])
    settings = {key: [_shown(report["settings"][key]) for report in reports] for key in keys}
    long = {key: row for key, row in settings.items() if max(map(len, row)) > _LONGEST_VALUE}
    rows = [(key, *row) for key, row in settings.items() if key not in long]
    print_table(("", *names.values()), [*rows, *_score_rows(reports)])
    for key, row in long.items():
        print()
        print_table((key, ""), zip(names.values(), row, strict=True))
    _print_differences(differences, names)


def _report(summary: RunSummary, keys: Sequence[str]) -> dict[str, Any]:
    validations = {
        name: record and {"step": record.iteration, "value": record.metrics[summary.metric or ""]}
        for name, record in (("best", summary.best), ("last", summary.last))
    }
    return {
        "path": str(summary.path),
        "settings": {key: summary.settings.get(key) for key in keys},
        "finished": summary.results is not None,
        "step": summary.step,
        "training_seconds": summary.seconds,
        "metric": summary.metric,
        **validations,
        "final": {split: summary.final_scores(split) for split in SPLITS},
    }


def _short_names(paths: Sequence[Path]) -> dict[str, str]:
    """The last parts of each path: as few as tell the runs apart."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    count = 1
    while len({one[-count:] for one in parts}) < len(set(parts)):
        count += 1
    return {str(path): str(Path(*one[-count:])) for path, one in zip(paths, parts, strict=True)}


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _score_rows(reports: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, ...]]:
    columns = [dict(_cells(report)) for report in reports]
    # Runs of different tasks have different scores, so the rows are put in order by their kind.
    labels = sorted({label: None for column in columns for label in column}, key=lambda n: n[0])
    for label in labels:
        yield (label[1], *(column.get(label, "-") for column in columns))


def _cells(report: Mapping[str, Any]) -> Iterator[tuple[tuple[int, str], str]]:
    """A run's cells below its settings, each with the kind and the label of its row."""
    yield (0, "finished"), "yes" if report["finished"] else "no"
    yield (0, "step"), str(report["step"])
    seconds = report["training_seconds"]
    if seconds is not None:
        yield (0, "training time"), str(timedelta(seconds=round(seconds)))
    metric = report["metric"]
    if best := report["best"]:
        yield (1, f"best {metric}"), format_score(metric, best["value"])
        yield (2, "best step"), str(best["step"])
    if last := report["last"]:
        yield (3, f"last {metric}"), format_score(metric, last["value"])
    for kind, (split, scores) in enumerate(report["final"].items(), 4):
        for name, value in scores.items():
            yield (kind, f"final {split}/{name}"), format_score(name, value)


def _print_differences(differences: Sequence[Mapping[str, Any]], names: Mapping[str, str]) -> None:
    for split, baseline in {entry["split"]: entry["against"] for entry in differences}.items():
        print()
        say(f"Final {split} WER minus that of {names[baseline]}, in points:")
        rows = [(names[d["run"]], *_judged(d)) for d in differences if d["split"] == split]
        print_table(("", "difference", "95% interval", "verdict"), rows)
    for reason in dict.fromkeys(d["not_tested"] for d in differences if "not_tested" in d):
        print(f"\n{_NOTES[reason]}")


def _judged(difference: Mapping[str, Any]) -> tuple[str, str, str]:
    if reason := difference.get("not_tested"):
        return "-", "-", f"not tested: {reason}"
    wer, low, high = (100 * value for value in (difference["wer"], *difference["interval"]))
    verdict = "may be noise"
    if difference["is_significant"]:
        verdict = "better" if wer < 0 else "worse"
    return f"{wer:+.2f}", f"{low:+.2f} to {high:+.2f}", verdict
