"""Compare a voice's learned phone boundaries with festvox_ru's labels, on the test sentences.

python -m tools.benchmarks alignment RUN    # trained with --set data.text=phones
"""

from pathlib import Path

import numpy as np

from paddlespeech_ckpt.data.batching.batch import Batch
from paddlespeech_ckpt.data.corpora.festvox_ru import labels
from paddlespeech_ckpt.data.features import SplitFeatures
from paddlespeech_ckpt.data.source_screening import screen_audio
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.tasks.screening import screen_for_task
from paddlespeech_ckpt.tasks.tts import TtsTask

from .parts import command_line


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("run", type=Path)
    task, model = open_model(parser.parse_args().run)
    from paddlespeech_ckpt.tasks.evaluation import ScoredExamples, over_batches

    assert isinstance(task, TtsTask)
    frame_seconds = task.data.hop_length / task.data.sample_rate

    def errors(batch: Batch) -> list[float]:
        found: list[float] = []
        for u, frames in zip(batch["utterances"], task.durations(model, batch), strict=True):
            phones, ends = labels(Path(u.source).parents[1], u.id)
            learned = frames.cumsum()[1:] * frame_seconds  # the first token is the leading silence
            # Between two pauses there is nothing to hear.
            heard = [n for n in range(len(phones) - 1) if phones[n : n + 2] != ["pau", "pau"]]
            found += [abs(learned[n] - ends[n]) for n in heard]
        return found

    split = screen_audio(task.data, "test", open_splits(task.data)["test"].utterances)
    features = SplitFeatures(task.assets.frontend, screen_for_task(task, split, is_training=False))
    gaps = 1000 * np.concatenate(over_batches(model, ScoredExamples(task, features), errors))
    print(f"{len(gaps)} boundaries: median {np.median(gaps):.1f} ms from the labels")
