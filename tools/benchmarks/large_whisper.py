"""Measure a device's memory for tuning whisper-large-v3, from a few layers of its real width.

python -m tools.benchmarks large_whisper [--simulated]

The weights are random, and each window is 30 seconds of noise. Memory grows evenly with the layers
and the windows, so two numbers of each give it for all. A third measurement checks that.
"""

import json
import logging
import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from paddlespeech_ckpt.terminal import log, print_table

from .parts import command_line

GIGABYTE = 1 << 30
LAYERS = 32  # of the encoder, and of the decoder
CARDS = (24, 40, 80)  # GB
USABLE = 0.85  # of a card. The rest is for its driver, its libraries and fragmentation.
WINDOW_SECONDS = 30
_WINDOWS = (2, 3)  # With one, the peak would be that of the embedding's gradient.
_TOKENS = 200  # in a window
_WIDTH = 1280
_VOCABULARY = 51866


class Memory(NamedTuple):
    """In bytes."""

    weights: float
    state: float  # the gradients and the optimizer's
    peaks: list[float]  # of the activations, for each number of windows that was tried


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("--simulated", action="store_true", help="use the tests' simulated device")
    if parser.parse_args().simulated:
        from tests.support.device import environment

        os.environ.update(environment())

    one, two = (in_new_process(layers, (), _WINDOWS) for layers in (1, 2))
    (measured,) = in_new_process(3, (), [4]).peaks
    computed = activations(extrapolated(one, two, 3), 4)
    print(f"Activations of 3 layers and 4 windows: {measured / GIGABYTE:.2f} GB measured, ", end="")
    print(f"and {computed / GIGABYTE:.2f} GB computed from 1 and 2 layers with 2 and 3 windows.")
    whole = extrapolated(one, two, LAYERS)
    each = activations(whole, 3) - activations(whole, 2)
    print(f"Computed for {LAYERS} layers: {each / GIGABYTE:.2f} GB for each further window.")

    setups = {f"All weights, {cards} card(s)": sharded(whole, cards) for cards in (1, 2, 4, 8)}
    one, two = (in_new_process(layers, ("train.lora={rank: 8}",), ()) for layers in (1, 2))
    setups["LoRA, 1 card"] = extrapolated(one, two, LAYERS)._replace(peaks=whole.peaks)
    print_table(
        ("", "GB before any batch", *(f"data.batch_seconds in {card} GB" for card in CARDS)),
        ((name, *on_cards(memory)) for name, memory in setups.items()),
    )


def extrapolated(one: Memory, two: Memory, layers: int) -> Memory:
    """From the measurements with one layer and with two."""

    def line(first: float, second: float) -> float:
        return first + (layers - 1) * (second - first)

    peaks = list(map(line, one.peaks, two.peaks))
    return Memory(line(one.weights, two.weights), line(one.state, two.state), peaks)


def activations(memory: Memory, windows: int) -> float:
    first, second = memory.peaks
    return first + (windows - _WINDOWS[0]) * (second - first)


def sharded(memory: Memory, cards: int) -> Memory:
    """A card has its share of the state, and for a moment the largest gradient of another's."""
    passing = 4 * _VOCABULARY * _WIDTH if cards > 1 else 0
    return memory._replace(state=memory.state / cards + passing)


def on_cards(memory: Memory) -> list[str]:
    held = memory.weights + memory.state
    cells = [f"{held / GIGABYTE:.1f}"]
    for card in CARDS:
        windows = 0
        while held + activations(memory, windows + 1) <= USABLE * card * GIGABYTE:
            windows += 1
        cells.append(f"{windows * WINDOW_SECONDS:,}" if windows else "Does not fit")
    return cells


def in_new_process(layers: int, keys: Sequence[str], windows: Sequence[int]) -> Memory:
    """Paddle keeps one peak for the whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, layers, keys, windows).result()


def measure(layers: int, keys: Sequence[str], windows: Sequence[int]) -> Memory:
    """Try the config `asr/whisper_large` with so many layers, on growing batches."""
    from paddlespeech_ckpt.process.environment import import_paddle

    import_paddle()
    from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
    from paddlespeech_ckpt.devices import device
    from paddlespeech_ckpt.devices.base import MEGABYTE
    from paddlespeech_ckpt.errors import InputError
    from paddlespeech_ckpt.job.assembly import Assembly
    from paddlespeech_ckpt.job.first_weights import build_models
    from paddlespeech_ckpt.job.resume.plan import ResumePlan
    from paddlespeech_ckpt.job.setup import set_up
    from paddlespeech_ckpt.recipe.loading import load_recipe

    log.setLevel(logging.WARNING)
    here = device.activate("auto")
    if not here.is_accelerator:
        raise InputError("Paddle has no accelerator here. Pass --simulated.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recipe = load_recipe(str(write_recipe(folder, layers)), keys)
        setup = set_up(ResumePlan(recipe, RunFolder(folder / "run", is_read_only=True)))
        updater = Assembly(setup, build_models(setup.task)).updater
        weights = here.allocated_memory()
        peaks = []
        with updater.reserving_state():
            held = here.allocated_memory()
            for count in windows:
                batch = setup.examples["train"].training_batch(np.zeros((count, 2), int), 0)
                if not updater.fits(batch, step=1):
                    raise InputError(f"{here} has too little memory for this measurement.")
                peaks.append(here.peak_memory()["max_mem_allocated"] * MEGABYTE - held)
    return Memory(weights, held - weights, peaks)


def write_recipe(folder: Path, layers: int) -> Path:
    from paddlespeech_ckpt.models.whisper.sample import write_sample

    write_sample(folder / "model")  # Its weights are not read.
    config = json.loads((folder / "model/config.json").read_text())
    config |= {"d_model": _WIDTH, "num_mel_bins": 128, "vocab_size": _VOCABULARY}
    for side in ("encoder", "decoder"):
        config[f"{side}_layers"] = layers
        config[f"{side}_attention_heads"] = 20
        config[f"{side}_ffn_dim"] = 4 * _WIDTH
    (folder / "model/config.json").write_text(json.dumps(config))
    rng = np.random.default_rng(0)
    for split in ("train", "dev"):
        samples = rng.uniform(-0.1, 0.1, WINDOW_SECONDS * 16000)
        soundfile.write(folder / f"{split}.wav", samples, 16000)
        row = {"audio": f"{split}.wav", "text": split[0] * _TOKENS}
        (folder / f"{split}.jsonl").write_text(json.dumps(row))
    recipe = {
        "extends": "asr/whisper_large",
        "data": {"train": "train.jsonl", "dev": "dev.jsonl", "cache": "cache", "joined_share": 0},
        "model": {"pretrained": "model", "language": "en"},
        "schedule": {"warmup": "1 step"},
        "checkpoint": {"keep_best": 0},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder / "recipe.yaml"
