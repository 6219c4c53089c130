"""Audio seconds a second of Whisper here and in transformers, side by side on AN4.

    python -m tools.benchmarks whisper --corpus AN4_DIR [--model openai/whisper-tiny] [--threads 2]

It needs torch and transformers. Each library runs in a process of its own, and they take turns, so
that both meet the same load. Both train the same tensors on the same batches with AdamW and
clipping; features are made beforehand. Both transcribe the same files greedily, on the full window,
and neither times the words.
"""

import argparse
import itertools
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.corpora.an4 import read_an4
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.process.environment import import_paddle

from .parts import command_line, sides
from .parts.figures import HEADER, row

_RATE, _TRANSCRIBED_TOGETHER = 16000, 16


class Ours:
    """The real training step of an4/whisper, and what `transcribe` runs."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        import_paddle()
        from paddlespeech_ckpt.inference.bundle import open_model

        from .parts.assembled import assemble

        task, network = open_model(Path(options.model), "cpu", overrides=["model.language=en"])
        self.recogniser = for_inference(task, network)
        overrides = [
            f"data={{corpus_dir: {options.corpus}, speeds: [1], spec_augment: null}}",
            f"model.pretrained={options.model}",
            *(["train.freeze=[]"] if options.train_embedding else []),
        ]
        self.setup, built = assemble("an4/whisper", overrides, scratch)
        self.updater = built.updater

    def next_batch(self) -> tuple[dict[str, Any], dict[str, Any], float]:
        """The arrays that the next step trains on, its clips unjoined, and their seconds."""
        from .parts.assembled import step_after

        completed = self.updater.state.iteration
        step = step_after(self.setup, completed)
        (rows,) = self.setup.epochs.next_step(completed)[1]
        clips = self.setup.examples["train"].batch(rows[:, 0].tolist())
        tokenizer: Any = self.setup.task.tokens
        prompt = {"prompt": tokenizer.prompt(tokenizer.language_token("en"))}
        return step.microbatches[0].batch | prompt, clips | prompt, step.seconds

    def train(self) -> None:
        self.updater.update()

    def transcribe(self, files: list[str]) -> None:
        self.recogniser.transcribe_all(files, with_words=False)


class Theirs:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        import torch
        import transformers

        torch.set_num_threads(options.threads)
        transformers.logging.set_verbosity_error()
        load = transformers.WhisperForConditionalGeneration.from_pretrained
        self.untuned, self.model = load(options.model), load(options.model).train()
        self.processor = transformers.AutoProcessor.from_pretrained(options.model)
        self.model.model.decoder.embed_tokens.requires_grad_(options.train_embedding)
        self.positions = self.model.model.encoder.embed_positions.weight.requires_grad_(False)
        self.trained = [p for p in self.model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, 1e-5, fused=True)  # as Trainer's default

    def train(self, batch: dict[str, Any], is_padded: bool) -> None:
        import torch

        features = torch.from_numpy(batch["features"]).transpose(1, 2)
        if is_padded:
            features = torch.nn.functional.pad(features, (0, 3000 - features.shape[2]))
        count = self.model.config.max_source_positions = features.shape[2] // 2
        positions = torch.nn.Embedding.from_pretrained(self.positions[:count])
        self.model.model.encoder.embed_positions = positions
        tokens = batch["tokens"]
        is_real = np.arange(tokens.shape[1]) < batch["tokens_lengths"][:, None]
        prompts = np.tile(batch["prompt"][1:], (len(tokens), 1))
        prompts[:, -1] = batch.get("mode", prompts[:, -1])
        labels = np.concatenate([prompts, np.where(is_real, tokens, -100)], axis=1)
        self.model(features.contiguous(), labels=torch.from_numpy(labels)).loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def transcribe(self, files: list[str]) -> None:
        clips = [read_audio(file, _RATE) for file in files]
        inputs = self.processor(clips, sampling_rate=_RATE, return_tensors="pt")
        # Without a limit, one clip that loops would hold up its batch for 444 steps.
        tokens = self.untuned.generate(**inputs, language="en", max_new_tokens=64)
        self.processor.batch_decode(tokens, skip_special_tokens=True)


def measure(
    options: argparse.Namespace, ours: sides.Side, theirs: sides.Side
) -> dict[str, np.ndarray]:
    """For each comparison: seconds of audio, our seconds, and theirs."""

    def seconds(side: sides.Side, *call: Any) -> float:
        return getattr(side.time(*call), options.clock)

    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for step in range(options.steps + 1):
        batch, clips, audio = ours.call("next_batch")
        taken = audio, seconds(ours, "train"), seconds(theirs, "train", batch, False)
        if step:  # The first step makes the optimizer's state.
            totals["Training, transformers on our windows"] += taken
        if 0 < step <= options.padded_steps:
            padded = seconds(theirs, "train", clips, True)
            totals["Training, transformers padded to 30 s"] += (*taken[:2], padded)

    test = [utterance.audio for utterance in read_an4(options.corpus)["test"]]
    spread = iter(test[:: len(test) // options.files][: options.files])
    for side in (ours, theirs):
        side.call("transcribe", test[:1])
    while files := list(itertools.islice(spread, _TRANSCRIBED_TOGETHER)):
        audio = sum(len(read_audio(file, _RATE)) for file in files) / _RATE
        times = [seconds(side, "transcribe", files) for side in (ours, theirs)]
        totals["Transcription"] += (audio, *times)
    return totals


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--padded-steps", type=int, default=12)
    parser.add_argument("--files", type=int, default=32, help="of the 130 in the test set")
    parser.add_argument("--train-embedding", action="store_true", help="in both libraries")
    parser.add_argument(
        "--clock", choices=sides.Timing._fields, default="wall", help="cpu on a busy machine"
    )
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    with (
        tempfile.TemporaryDirectory() as scratch,
        sides.start(Ours, options, Path(scratch)) as ours,
        sides.start(Theirs, options, Path(scratch)) as theirs,
    ):
        totals = measure(options, ours, theirs)
    print(HEADER)
    for name, (audio, here, there) in totals.items():
        print(
            row(f"{name}, audio seconds a second", [audio / here], "transformers", [audio / there])
        )
