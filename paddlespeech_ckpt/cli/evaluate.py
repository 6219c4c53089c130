"""Score a model on some data."""

import argparse
from pathlib import Path
from typing import Any

from ..data.features import SplitFeatures
from ..data.source_screening import screen_audio
from ..data.splits import FORGET_LISTINGS, read_new_source
from ..errors import InputError
from ..inference.bundle import open_model
from ..inference.judging.opening import open_judge
from ..inference.loading import open_for_inference
from ..inference.onnx_folder import is_onnx_export
from ..inference.onnx_scores import assess_export
from ..tasks.screening import screen_for_task
from ..terminal import describe_scores, log, print_table, say
from ..text.scoring import aligned
from ..text.significance import BY_UTTERANCE
from .options import add_json, add_model, add_overrides, print_json, source


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("source", type=source, metavar="SOURCE", help="a manifest, table or folder")
    add_overrides(parser, "decode.method=greedy")
    parser.add_argument("--errors", action="store_true", help="list a recogniser's errors, aligned")
    parser.add_argument(
        "--recogniser", type=Path, metavar="MODEL", help="judge a voice by this model's errors"
    )
    parser.add_argument(
        "--vocoder", type=Path, metavar="MODEL", help="the voice's vocoder (default: Griffin-Lim)"
    )
    parser.add_argument("--quality", action="store_true", help="also rate the voice by DNSMOS")
    parser.add_argument(
        "--speaker-encoder",
        type=Path,
        metavar="FILE",
        help="also rate the voice's likeness to the recordings, with Resemblyzer's pretrained.pt",
    )
    parser.add_argument(
        "--checkpoints", action="store_true", help="score each checkpoint of a run, and rank them"
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    _check_flags(arguments)
    overrides = [*FORGET_LISTINGS, *arguments.overrides]
    is_export = is_onnx_export(arguments.model)
    opener = open_for_inference if is_export else open_model
    task, model = opener(arguments.model, arguments.device, overrides=overrides)
    folders = []
    if arguments.checkpoints:
        from .analysis.ranking import stored_models

        folders = stored_models(arguments.model)
    listing = read_new_source(arguments.source, task.data)
    split = screen_audio(task.data, str(arguments.source), listing)
    screen_for_task(task, split, is_training=False)
    split.refuse_if_depleted(task.data.max_dropped)
    for dropped in split.dropped:
        log.warning("not scored: %s", dropped)
    judge = None
    if arguments.recogniser:
        judge = open_judge(
            task,
            split.utterances,
            arguments.recogniser,
            arguments.vocoder,
            arguments.quality,
            arguments.speaker_encoder,
        )
    features = SplitFeatures(task.assets.frontend, split)
    counts = {"utterances": len(split.utterances), "dropped": len(split.dropped)}
    if is_export:
        _print_scores(assess_export(task, model, features, judge), counts, arguments)
        return
    # These import Paddle, which `open_model` has tuned for this CPU.
    from ..tasks.evaluation import ScoredExamples, assess
    from .analysis.ranking import rank_models

    examples = ScoredExamples(task, features, judge)
    if folders:
        metric, ranked = rank_models(folders, model, examples)
        if arguments.json:
            shown = {name: _for_json(scores) for name, scores in ranked.items()}
            print_json({"ranked_by": metric, "checkpoints": shown} | counts)
        else:
            say(f"{len(split.utterances)} utterances, best {metric} first")
            _print_ranking(ranked)
        return
    _print_scores(assess(model, examples), counts, arguments)


def _print_scores(
    scores: dict[str, Any], counts: dict[str, int], arguments: argparse.Namespace
) -> None:
    if arguments.json:
        print_json(_for_json(scores) | counts)
        return
    say(f"{counts['utterances']} utterances: {describe_scores(scores)}")
    _print_recordings(scores)
    if "errors" in scores:
        _print_recognition(scores, arguments.errors)


def _check_flags(arguments: argparse.Namespace) -> None:
    for flag in ("vocoder", "quality", "speaker_encoder"):
        if getattr(arguments, flag) and not arguments.recogniser:
            raise InputError(f"--{flag.replace('_', '-')} is for a judge. Add --recogniser.")
    if any(override.startswith("judge") for override in arguments.overrides):
        raise InputError("the keys under 'judge' are for training. Here, use --recogniser.")
    if arguments.checkpoints and is_onnx_export(arguments.model):
        raise InputError("an ONNX export has no checkpoints. Name its run, or drop --checkpoints.")
    if arguments.checkpoints and arguments.errors:
        raise InputError("--errors lists one model's. Name a checkpoint, and drop --checkpoints.")


def _for_json(scores: dict[str, Any]) -> dict[str, Any]:
    """Without the counts that a run stores for `compare`. `errors` says the same for a reader."""
    return {name: value for name, value in scores.items() if name != BY_UTTERANCE}


def _print_ranking(ranked: dict[str, dict[str, Any]]) -> None:
    print_table(("checkpoint", "scores"), ((n, describe_scores(s)) for n, s in ranked.items()))
    _print_recordings(next(iter(ranked.values())))


def _print_recordings(scores: dict[str, Any]) -> None:
    if "recordings" in scores:
        print(f"The recogniser on the recordings: {describe_scores(scores['recordings'])}")


def _print_recognition(scores: dict[str, Any], with_errors: bool) -> None:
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
            for line in ("", error["id"], *aligned(error["reference"], error["hypothesis"])):
                say(line)
