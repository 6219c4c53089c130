"""Train a recipe, or resume its run."""

import argparse
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError, ReadError, Stopped
from ..process import signals
from ..process.environment import import_paddle, rank
from ..terminal import describe_scores, log, say
from .options import add_overrides, add_trust, local_path

_USUAL_TRIAL_STEPS = 60
_FEWEST_TRIAL_STEPS = 6


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="a built-in name or a YAML file")
    parser.add_argument(
        "--out", type=_run_folder, required=True, metavar="RUN", help="the run's folder"
    )
    parser.add_argument("--corpus", metavar="DIR", help="where the recipe's corpus lies")
    add_overrides(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--dry-run",
        action="store_true",
        help="try the hardest batches, print what the job will need, and write no run",
    )
    instead.add_argument(
        "--find-lr",
        type=_trial_steps,
        nargs="?",
        const=_USUAL_TRIAL_STEPS,
        metavar="STEPS",
        help=f"try learning rates for so many steps each (default: {_USUAL_TRIAL_STEPS}), suggest "
        "one, and write no run",
    )
    parser.add_argument(
        "--init-from",
        type=Path,
        metavar="PATH",
        help="a bundle or a run whose weights to start from",
    )
    parser.add_argument(
        "--resume-from",
        type=int,
        metavar="STEP",
        help="go back to this checkpoint; later ones are set aside, and the curves cut back",
    )
    parser.add_argument(
        "--allow-changed-data",
        action="store_true",
        help="go on with the run although its training or dev data has changed",
    )
    parser.add_argument(
        "--take-over-mirror",
        action="store_true",
        help="go on with the run in checkpoint.mirror although other keys are set, or fill a "
        "mirror again that is gone",
    )
    parser.add_argument(
        "--profiler-options",
        "--profiler_options",
        metavar="STR",
        help="profile some steps, such as 'batch_range=[10,20];timer_only=false'",
    )
    add_trust(parser)
    parser.set_defaults(run=run)


def _run_folder(text: str) -> Path:
    return local_path(
        text, "Name a folder, and set checkpoint.mirror to the URL to keep a copy there."
    )


def _trial_steps(text: str) -> int:
    if not text.isdecimal() or int(text) < _FEWEST_TRIAL_STEPS:
        raise argparse.ArgumentTypeError(
            f"'{text}' is no number of steps of at least {_FEWEST_TRIAL_STEPS}. Give one, or put "
            "--find-lr last."
        )
    return int(text)


def run(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    if arguments.find_lr and arguments.resume_from is not None:
        raise InputError(
            "--find-lr tries the first steps of a new run, so it takes no --resume-from. Name the "
            "weights to start from with --init-from."
        )
    received: list[signal.Signals] = []
    # An exception in the midst of importing Paddle can crash it, so a signal waits until after.
    with signals.handled(received.append):
        from ..recipe.loading import load_recipe
        from ..training.extensions.profiler_options import ProfilerOptions

        recipe = load_recipe(arguments.recipe, arguments.overrides, arguments.corpus)
        ProfilerOptions.parse(arguments.profiler_options or "")
        import_paddle()
        from ..job.forecast.measuring import forecast
        from ..job.forecast.wording import describe
        from ..job.rate_finder.command import find_rate
        from ..job.train import Job, Options

    def stop_at_once(number: signal.Signals) -> None:
        received.append(number)
        if len(received) == 1:  # the launcher repeats itself
            raise Stopped(f"received {number.name}")

    if received:
        raise Stopped(f"received {received[0].name}")
    # Outside the training loop, which handles signals itself, there is nothing to lose.
    with signals.handled(stop_at_once):
        options = Options(
            arguments.out,
            started,
            arguments.init_from,
            arguments.profiler_options,
            arguments.resume_from,
            arguments.allow_changed_data,
            arguments.take_over_mirror,
        )
        try:
            if arguments.find_lr:
                find_rate(recipe, options, arguments.find_lr)
                return
            if arguments.dry_run:
                lines = list(describe(forecast(recipe, options)).items())
            else:
                results = Job(recipe, options).execute()
                lines = list(_describe_results(arguments.out, results))
        except ReadError as error:  # before the first step, so there is nothing to save
            log.error("%s. Run the same command again when it can be read.", error)
            raise Stopped(str(error)) from None
    if rank() == 0:
        for heading, text in lines:
            say(f"{heading}: {text}")


def _describe_results(out: Path, results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each line's heading and text."""
    yield str(out), f"finished at step {results['step']}"
    for name in ("dev", "test"):
        if untuned := results.get("untuned", {}).get(name):
            yield f"{name}, untuned", describe_scores(untuned)
        if name in results:
            yield name, describe_scores(results[name])
            if recordings := results[name].get("recordings"):
                yield f"{name}, the judge on the recordings", describe_scores(recordings)
            for set_name, scores in results[name].get("sets", {}).items():
                yield f"{name}/{set_name}", describe_scores(scores)
