"""Training and transcription speed of wav2vec2-base-960h on AN4, beside transformers.

    python -m tools.benchmarks wav2vec2 --corpus DIR

It needs torch and transformers. Each side has a process of its own, with the same number of
threads, and the two take turns on the same audio. Both train everything but the feature encoder,
with AdamW, clipping, time masks and the same dropout. The first step is a warm-up and is not timed.
"""

import os
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.process.environment import cores, import_paddle

from .parts import command_line, sides

NAME = "facebook/wav2vec2-base-960h"
RATE = 16000


class Ours:
    def __init__(self, corpus: Path, scratch: Path) -> None:
        import_paddle()
        from .parts.assembled import assemble

        settings = ["data.corpus=an4", f"data.corpus_dir={corpus}"]
        self.setup, self.built = assemble("asr/wav2vec2", settings, scratch)

    def batch(self, step: int) -> dict[str, Any]:
        """The arrays that the trainer will read for a step of the first epoch."""
        from .parts.assembled import step_after

        return step_after(self.setup, step).microbatches[0].batch

    def dev_clips(self, count: int) -> list[tuple[str, float]]:
        """The paths and durations of clips from all over the dev set."""
        utterances = self.setup.examples["dev"].utterances
        return [(u.audio, u.seconds) for u in utterances[:: len(utterances) // count][:count]]

    def train(self, batch: dict[str, Any]) -> None:
        self.built.updater.update()  # It reads the same batch by itself.

    def transcribe(self, paths: list[str]) -> None:
        self.built.model.eval()
        for_inference(self.setup.task, self.built.model).transcribe_all(paths)


class Theirs:
    def __init__(self) -> None:
        import torch
        import transformers

        # Their defaults skip a tenth of the blocks, and have dropout in two more places.
        self.model = transformers.Wav2Vec2ForCTC.from_pretrained(
            NAME, layerdrop=0.0, attention_dropout=0.0, activation_dropout=0.0
        )
        self.model.wav2vec2.masked_spec_embed.data.zero_()  # The published weights lack it.
        self.model.freeze_feature_encoder()
        self.trained = [p for p in self.model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, 1e-6, fused=True)  # as their Trainer does
        processor = transformers.AutoProcessor.from_pretrained(NAME)
        self.pipeline = transformers.pipeline(
            "automatic-speech-recognition",
            self.model,
            tokenizer=processor.tokenizer,
            feature_extractor=processor.feature_extractor,
            device="cpu",
        )

    def train(self, batch: dict[str, Any]) -> None:
        import torch

        samples, labels = torch.tensor(batch["features"]), torch.tensor(batch["tokens"])
        for row, length in zip(labels, batch["tokens_lengths"], strict=True):
            row[length:] = -100
        self.model.train()
        self.model(samples, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained, 5)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def transcribe(self, paths: list[str], batch_size: int) -> None:
        self.model.eval()
        clips = sorted((read_audio(path, RATE) for path in paths), key=len)
        self.pipeline(clips, batch_size=batch_size)


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser)
    parser.add_argument("--steps", type=int, default=4, help="timed training steps")
    parser.add_argument("--clips", type=int, default=16, help="dev clips to transcribe")
    options = parser.parse_args()
    threads = os.environ.setdefault("OMP_NUM_THREADS", str(cores()))
    timings: dict[str, list[tuple[float, float, float]]] = defaultdict(list)

    def measure(name: str, seconds: float, side: sides.Side, *call: Any) -> None:
        timings[name].append((seconds, *side.time(*call)))

    with (
        tempfile.TemporaryDirectory() as scratch,
        sides.start(Ours, options.corpus, Path(scratch)) as ours,
        sides.start(Theirs) as theirs,
    ):
        for step in range(options.steps + 1):
            batch = ours.call("batch", step)
            seconds = batch["features_lengths"].sum() / RATE
            measure("training, ours", seconds, ours, "train", batch)
            measure("training, transformers", seconds, theirs, "train", batch)
            if step == 0:
                timings.clear()
        clips = ours.call("dev_clips", options.clips)
        paths, seconds = [path for path, _ in clips], sum(seconds for _, seconds in clips)
        measure("transcription, ours", seconds, ours, "transcribe", paths)
        for size in (1, 4):
            name = f"transcription, transformers in batches of {size}"
            measure(name, seconds, theirs, "transcribe", paths, size)

    print(f"Seconds of audio for each second, with {threads} thread(s):")
    for name, rows in timings.items():
        audio, wall, cpu = map(sum, zip(*rows, strict=True))
        print(f"{name}: {audio / wall:.2f} on the clock, {audio / cpu:.2f} on the CPU")
