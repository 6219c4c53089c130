"""Score a model on some data."""

import argparse
from typing import Any

from ..terminal import describe_scores, log, print_table, printable
from .options import add_json, add_model, add_overrides, print_json, source


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("source", type=source, metavar="SOURCE", help="a manifest, table or folder")
    add_overrides(parser, "decode.method=greedy")
    parser.add_argument("--errors", action="store_true", help="list a recogniser's errors, aligned")
    add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..data.splits import FORGET_LISTINGS, read_new_source
    from ..recipe.bundle import open_model
    from ..tasks.examples import Examples
    from ..tasks.features import SplitFeatures
    from ..tasks.screening import screen_audio, screen_for_task

    overrides = [*FORGET_LISTINGS, *arguments.overrides]
    task, model = open_model(arguments.model, arguments.device, overrides=overrides)
    from ..tasks.evaluation import assess

    listing = read_new_source(arguments.source, task.data)
    split = screen_audio(task.data, str(arguments.source), listing, audio_reading=2)
    screen_for_task(task, split, is_training=False)
    split.refuse_if_depleted(task.data.max_dropped)
    for dropped in split.dropped:
        log.warning("not scored: %s", dropped)
    scores = assess(model, Examples(task, SplitFeatures(task.assets.frontend, split)))
    if arguments.json:
        print_json(scores | {"utterances": len(split.utterances), "dropped": len(split.dropped)})
        return
    print(f"{len(split.utterances)} utterances: {describe_scores(scores)}")
    if "errors" in scores:
        _print_recognition(scores, arguments.errors)


def _print_recognition(scores: dict[str, Any], with_errors: bool) -> None:
    from ..text.scoring import aligned

    low, high = scores["wer_interval"]
    counts = (
        f"{scores[name]} {name}" for name in ("words", "substitutions", "deletions", "insertions")
    )
    print(f"{', '.join(counts)}; 95% interval of WER: {low:.2%} to {high:.2%}")
    if speakers := scores["speakers"]:
        rows = (
            (n, s["utterances"], f"{s['wer']:.2%}", f"{s['cer']:.2%}") for n, s in speakers.items()
        )
        print_table(("speaker", "utterances", "WER", "CER"), rows)
    if with_errors:
        for error in scores["errors"]:
            lines = ["", error["id"], *aligned(error["reference"], error["hypothesis"])]
            print(printable("\n".join(lines)))
