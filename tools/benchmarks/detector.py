"""Count the recordings that the speech detector silences or shortens.

python -m tools.benchmarks detector FOLDER... [--change faint|far|apart] [--every N]

For folders of speech, both counts should be 0. For music, the first should be all.
"""

import time
from pathlib import Path

import numpy as np

from paddlespeech_ckpt.audio.io import SUFFIXES, read_audio
from paddlespeech_ckpt.audio.segments import segments

from .parts import command_line

RATE = 16000
LONGEST_SECONDS = 30
LOST_ENERGY = 0.001  # A recording counts as shortened if it loses more than this share.
APART_SECONDS = 5


def faint(clip: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The peak is 54 dB below full scale."""
    return clip * 0.002 / abs(clip).max(), np.zeros(len(clip))


def far(clip: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A room that reverberates for 0.6 s, with noise 10 dB below the faint speech."""
    taps = round(0.6 * RATE)
    response = rng.normal(size=taps) * np.logspace(0, -3, taps)
    response[0] = 15
    size = 2 ** (len(clip) + taps).bit_length()
    heard = np.fft.irfft(np.fft.rfft(clip, size) * np.fft.rfft(response, size))[: len(clip)]
    return heard * 0.003 / heard.std(), rng.normal(0, 0.001, len(heard))


def apart(clip: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Between two long pauses, with noise 20 dB below the speech."""
    padded = np.pad(clip, APART_SECONDS * RATE)
    return padded, rng.normal(0, clip.std() / 10, len(padded))


# Each returns the speech, and the noise to add to it.
CHANGES = {change.__name__: change for change in (faint, far, apart)}


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--change", choices=CHANGES, help="what is done to each recording first")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth recording")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
        print(f"{folder}: {measure(paths[:: arguments.every], arguments.change)}", flush=True)


def measure(paths: list[Path], change: str | None) -> str:
    rng = np.random.default_rng(0)
    silenced = []
    shortened = []
    audio_seconds = 0.0
    cpu_seconds = 0.0
    for path in paths:
        clip = read_audio(path, RATE)
        speech, noise = CHANGES[change](clip, rng) if change else (clip, np.zeros(len(clip)))
        began = time.process_time()
        kept = list(segments(speech + noise, RATE, LONGEST_SECONDS, only_speech=True))
        cpu_seconds += time.process_time() - began
        audio_seconds += len(speech) / RATE
        lost = speech.copy()
        for part in kept:
            lost[round(part.start * RATE) :][: len(part.samples)] = 0
        if not kept:
            silenced.append(path.name)
        elif np.square(lost).sum() > LOST_ENERGY * np.square(speech).sum():
            shortened.append(path.name)
    return (
        f"{len(paths)} recordings, {len(silenced)} silenced {silenced[:5]}, {len(shortened)} "
        f"shortened {shortened[:5]}; {audio_seconds / cpu_seconds:.0f} s of audio a CPU second"
    )
