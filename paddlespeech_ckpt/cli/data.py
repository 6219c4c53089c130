"""Check or audit data, cut long recordings, write a manifest, or pack shards."""

import argparse
import math
from pathlib import Path
from typing import Any

from ..data.manifest_writing import row_of, write_rows
from ..data.shards.finding import find_tars, refuse_missing_tars
from ..data.shards.packing import Packer
from ..data.source_keys import location_of
from ..data.splits import explaining_access, open_source, rules_of, workers_of
from ..data.summary import summarise
from ..errors import InputError, abridge
from ..recipe.loading import load_recipe
from ..terminal import log, printable
from . import data_audit, data_segment
from .analysis.data_check import check_source
from .options import (
    add_action,
    add_json,
    add_overrides,
    add_trust,
    print_json,
    source,
    tidy_on_signal,
)

_BAR_WIDTH = 40


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    check = add_action(actions, "check", run_check)
    convert = add_action(actions, "convert", run_convert)
    pack = add_action(actions, "pack", run_pack)
    for action in (check, convert, pack):
        action.add_argument(
            "source", type=source, metavar="SOURCE", help="a manifest, table or folder, or shards"
        )
        add_overrides(action, "data.encoding=gbk")
    check.add_argument("--recipe", help="apply this recipe's settings and its model's length rule")
    add_json(check)
    add_trust(check)
    convert.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    pack.add_argument("--out", type=source, required=True, metavar="DIR", help="a folder or a URL")
    pack.add_argument(
        "--shard-size", type=int, default=1000, metavar="N", help="utterances in a shard (1000)"
    )
    data_segment.configure(add_action(actions, "segment", data_segment.run))
    data_audit.configure(add_action(actions, "audit", data_audit.run))


def run_check(arguments: argparse.Namespace) -> None:
    """Show what a source holds and what training would drop; exit 2 if that is too much."""
    try:
        split, overlap, task = check_source(arguments.source, arguments.recipe, arguments.overrides)
    except InputError as error:
        if arguments.json:
            print_json({"utterances": 0, "seconds": 0, "dropped": [], "error": str(error)})
        raise
    summary = summarise(split, task.tokens.symbols_of) | {"overlap": overlap}
    if arguments.json:
        print_json(summary)
    else:
        print(printable("\n  ".join([_report(summary), *map(str, split.dropped)])))
    split.refuse_if_depleted(task.data.max_dropped)
    for advice in split.advice:
        log.info("%s", advice)


def _report(summary: dict[str, Any]) -> str:
    def spelled(tokens: Any) -> str:
        return " ".join(tokens) or "none"

    speakers = [f"{name} ({count})" for name, count in summary["speakers"].items()]
    rates = [f"{rate} Hz ({count})" for rate, count in summary["sample_rates"].items()]
    largest_bin = max((row["utterances"] for row in summary["durations"]), default=1)
    lines = [
        f"utterances   {summary['utterances']}",
        f"hours        {summary['seconds'] / 3600:.2f} ({summary['seconds']:.1f} s)",
        f"speakers     {len(speakers)}: {abridge(speakers)}"
        if speakers
        else "speakers     not named",
        f"rates        {', '.join(rates)}",
        f"tokens       {len(summary['tokens'])}: {spelled(summary['tokens'])}",
        f"rare tokens  {spelled(summary['rare_tokens'])}",
        "durations",
        *(
            f"  {row['from']:6.2f} - {row['to']:6.2f} s {row['utterances']:7} "
            + "#" * math.ceil(_BAR_WIDTH * row["utterances"] / largest_bin)
            for row in summary["durations"]
        ),
        f"dropped      {len(summary['dropped'])}",
    ]
    return "\n".join(lines)


def run_convert(arguments: argparse.Namespace) -> None:
    """Write any source as a JSON Lines manifest, leaving out no row. An older one stays as .bak."""
    out = arguments.out.absolute()
    origin = arguments.source
    if out.is_dir() or (isinstance(origin, Path) and out.resolve() == origin.resolve()):
        raise InputError(
            f"--out {arguments.out} would replace the source or a folder. Name a new file."
        )
    data = load_recipe(None, arguments.overrides).data
    utterances = open_source(str(origin), origin, data, rules_of(data)).utterances
    if utterances[0].packed:
        raise InputError(
            f"{origin}: a manifest cannot name audio inside shards. Unpack them first."
        )
    if not any(u.text or "phones" in (u.extra or {}) for u in utterances):
        log.warning(
            "%s: no utterance has a text. If the listing has texts, name their column, as in "
            "--set data.columns.text=NAME.",
            origin,
        )
    with tidy_on_signal():
        write_rows(out, (row_of(utterance, out) for utterance in utterances))
    log.info("Wrote %d utterances to %s.", len(utterances), arguments.out)


def run_pack(arguments: argparse.Namespace) -> None:
    """Write a source as tar shards with an index. Existing shards get only the index."""
    origin = arguments.source
    out = location_of(arguments.out)
    if arguments.shard_size < 1:
        raise InputError(f"--shard-size {arguments.shard_size}: write a number above 0.")
    if out.local_path and out.local_path.is_file():
        raise InputError(f"--out {arguments.out} is a file. Name a folder.")
    data = load_recipe(None, arguments.overrides).data
    packer = Packer(out, workers_of(data), data.max_dropped)
    with tidy_on_signal(), explaining_access(origin):
        if tars := find_tars(location_of(origin)):
            refuse_missing_tars(location_of(origin), tars, data.encoding)
            packer.index(tars, rules_of(data))
            return
        utterances = open_source(str(origin), origin, data, rules_of(data)).utterances
        if utterances[0].packed:
            raise InputError(f"{origin} is an index already. Use it as a source.")
        packer.pack(utterances, arguments.shard_size)
