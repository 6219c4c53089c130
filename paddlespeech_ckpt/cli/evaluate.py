"""Score a model on some data."""

import argparse
from pathlib import Path

from ..terminal import log
from .options import add_json, add_model, add_overrides, describe_scores, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a manifest, table or folder")
    add_overrides(parser, "data.encoding=gbk")
    add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..data.sources import read_source
    from ..recipe.bundle import open_model
    from ..tasks.examples import Examples, screen_for

    # The training machine's cache and its listings' encoding say nothing about this source.
    overrides = ["data.cache=", "data.workers=", "data.encoding=", *arguments.overrides]
    task, model = open_model(arguments.model, arguments.device, overrides=overrides)
    from ..tasks.evaluation import evaluate

    listing = read_source(arguments.source, task.data.encoding)
    split = screen_for(task, str(arguments.source), listing, is_training=False)
    split.refuse_if_depleted(task.data.max_dropped)
    for dropped in split.dropped:
        log.warning("not scored: %s", dropped)
    scores = evaluate(model, Examples(task, split))
    if arguments.json:
        print_json(scores | {"utterances": len(split.utterances), "dropped": len(split.dropped)})
    else:
        print(f"{len(split.utterances)} utterances: {describe_scores(scores)}")
