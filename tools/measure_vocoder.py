"""A vocoder's STOI and speed on its corpus's test set, beside Griffin-Lim's. Needs pystoi.

python tools/measure_vocoder.py RUN [dev]
"""

import sys
import time
from pathlib import Path

import numpy as np
from pystoi import stoi

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.splits import read_listings
from paddlespeech_ckpt.recipe.bundle import open_model


def main() -> None:
    task, model = open_model(Path(sys.argv[1]))
    vocoder = task.for_inference(model)
    mel, rate = vocoder.mel, vocoder.sample_rate
    listing = read_listings(task.data)[(*sys.argv, "test")[2]]
    recordings = [read_audio(u.audio, rate, u.start, u.duration) for u in listing]
    log_mels = [mel(samples) for samples in recordings]
    for name, to_samples in (("vocoder", vocoder), ("Griffin-Lim", mel.griffin_lim)):
        to_samples(log_mels[0])
        start = time.perf_counter()
        copies = [to_samples(log_mel) for log_mel in log_mels]
        speed = sum(map(len, recordings)) / rate / (time.perf_counter() - start)
        scores = [stoi(a, b[: len(a)], rate) for a, b in zip(recordings, copies, strict=True)]
        print(f"{name:12} STOI {np.mean(scores):.3f}  {speed:.0f} times real time")


if __name__ == "__main__":
    main()
