"""Find a recogniser's best decoding weights on dev data."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from shlex import quote

from ..decoding.weight_search import Trial
from ..terminal import print_table, say
from .analysis.decoding_weights import tune_model
from .options import add_json, add_model, add_overrides, print_json, source


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "source",
        type=source,
        nargs="?",
        metavar="SOURCE",
        help="a manifest, table or folder; by default, the dev set of the model's recipe",
    )
    add_overrides(parser, "decode.lm=lm.arpa.gz")
    add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    trials = tune_model(arguments.model, arguments.source, arguments.device, arguments.overrides)
    best = {f"decode.{key}": value for key, value in trials[-1].weights.items()}
    overrides = [text for text in arguments.overrides if text.partition("=")[0] not in best]
    overrides += [f"{key}={value:g}" for key, value in best.items()]
    if arguments.json:
        print_json({"before": asdict(trials[0]), "best": asdict(trials[-1]), "set": overrides})
        return
    _print_trials(trials)
    say(" ".join(f"--set {quote(text)}" for text in overrides))


def _print_trials(trials: Sequence[Trial]) -> None:
    rows = (
        (name, *(f"{v:g}" for v in trial.weights.values()), f"{trial.wer:.2%}", f"{trial.cer:.2%}")
        for name, trial in (("before", trials[0]), ("best", trials[-1]))
    )
    print_table(("", *trials[0].weights, "WER", "CER"), rows)
