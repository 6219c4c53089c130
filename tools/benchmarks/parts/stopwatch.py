"""Runs either side's own training script, and notes each step as a line of JSON.

    python stopwatch.py NOTES ours ARGUMENTS...
    python stopwatch.py NOTES u2|fastspeech2 ARGUMENTS...

It also runs in PaddleSpeech's environment, so each side's imports are inside its function.
"""

import json
import math
import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_FRAME_SECONDS = {"u2": 0.01, "fastspeech2": 0.0125}


def note_calls(notes: Path, owner: type, method: str, describe: Callable[..., Any]) -> None:
    original = getattr(owner, method)

    def noted(*arguments: Any) -> None:
        original(*arguments)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        step = {"time": time.time(), "resident": pages * os.sysconf("SC_PAGE_SIZE")}
        with notes.open("a") as file:
            print(json.dumps(step | describe(*arguments)), file=file)

    if os.environ.get("PADDLE_TRAINER_ID", "0") == "0":
        setattr(owner, method, noted)


def size_of(model: Any) -> int:
    return sum(math.prod(parameter.shape) for parameter in model.parameters())


def run_ours(notes: Path, arguments: list[str]) -> None:
    from paddlespeech_ckpt.cli import main
    from paddlespeech_ckpt.process.environment import import_paddle

    import_paddle()
    from paddlespeech_ckpt.training.reporter import get_observations
    from paddlespeech_ckpt.training.step.updater import RecipeUpdater

    read_batch = RecipeUpdater.read_batch
    step: Any = None

    def read_and_remember(updater: RecipeUpdater) -> Any:
        nonlocal step
        step = read_batch(updater)
        return step

    def describe(updater: Any) -> dict[str, Any]:
        batch = step.microbatches[0].batch
        lengths = batch.get("features_lengths", batch.get("frames_lengths"))
        return {
            "seconds": step.seconds,
            "utterances": [utterance.id for utterance in batch["utterances"]],
            "parameters": size_of(updater.models["main"]),
            "wait": (get_observations() or {})["speed/reader_cost"],
            "frames": int(lengths.max()) * len(lengths),
            "padding": int((lengths.max() - lengths).sum()),
        }

    RecipeUpdater.read_batch = read_and_remember  # type: ignore[method-assign, assignment]
    note_calls(notes, RecipeUpdater, "update", describe)
    sys.exit(main(["train", *arguments]))


def repair_for_paddle_3(paddle: Any) -> None:
    """PaddleSpeech passes by position what Paddle 3.3 takes by name, and its softmax differs."""
    attributes = ("weight_attr", "bias_attr")
    convolution = (7, ("padding_mode", *attributes, "data_format"))
    trailing = {
        "LayerNorm": (2, (*attributes, "name")),
        "Conv1D": convolution,
        "Conv2D": convolution,
    }

    def by_name(init: Callable[..., None], kept: int, names: tuple[str, ...]) -> Any:
        def repaired(layer: Any, *given: Any, **named: Any) -> None:
            init(layer, *given[:kept], **dict(zip(names, given[kept:], strict=False)), **named)

        return repaired

    for name, (kept, names) in trailing.items():
        layer = getattr(paddle.nn, name)
        layer.__init__ = by_name(layer.__init__, kept, names)
    paddle.softmax = paddle.nn.functional.softmax


def run_peer(notes: Path, model: str, arguments: list[str]) -> None:
    threads = os.environ.get("OMP_NUM_THREADS")
    import paddle

    if threads:
        paddle.base.core.set_num_threads(int(threads))

    def describe(trainer: Any, lengths: Any) -> dict[str, float]:
        seconds = int(lengths.sum()) * _FRAME_SECONDS[model]
        return {"seconds": seconds, "parameters": size_of(trainer.model)}

    if model == "u2":
        repair_for_paddle_3(paddle)
        from paddlespeech.s2t.exps.u2.model import U2Trainer

        def describe_batch(trainer: Any, index: int, batch: Any, *rest: Any) -> dict[str, Any]:
            return describe(trainer, batch[2]) | {"utterances": list(batch[0])}

        note_calls(notes, U2Trainer, "train_batch", describe_batch)
        script = "paddlespeech.s2t.exps.u2.bin.train"
    else:
        from paddlespeech.t2s.models.fastspeech2 import FastSpeech2Updater as Updater

        note_calls(notes, Updater, "update_core", lambda own, b: describe(own, b["speech_lengths"]))
        script = "paddlespeech.t2s.exps.fastspeech2.train"
    sys.argv[1:] = arguments
    runpy.run_module(script, run_name="__main__")


if __name__ == "__main__":
    path, side, *rest = sys.argv[1:]
    if side == "ours":
        run_ours(Path(path), rest)
    else:
        run_peer(Path(path), side, rest)
