"""Score a vocoder's copies of its corpus's test set, beside Griffin-Lim's.

    pip install pesq pystoi speechmos onnxruntime librosa
    python -m tools.benchmarks vocoder RUN [--split dev] [--untrained] [--ablate] [--no-dnsmos]

Speed is by processor time, so it is that of one core.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
import soxr
from pesq import pesq
from pystoi import stoi

from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.data.splits import open_splits
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference

from .parts import command_line
from .parts.quality import RATE, dnsmos
from .parts.recordings import recording

Clips = Sequence[np.ndarray]


def scores(recordings: Clips, copies: Clips, rate: int, with_dnsmos: bool) -> str:
    real = [soxr.resample(samples, rate, RATE) for samples in recordings]
    made = [soxr.resample(b, rate, RATE)[: len(a)] for a, b in zip(real, copies, strict=True)]
    pairs = list(zip(real, made, strict=True))
    text = f"PESQ {np.mean([pesq(RATE, a, b, 'wb') for a, b in pairs]):.2f}"
    text += f"  STOI {np.mean([stoi(a, b, RATE) for a, b in pairs]):.3f}"
    return f"{text}  DNSMOS {dnsmos(made):.2f}" if with_dnsmos else text


def mix(mel: Mel, magnitudes_of: np.ndarray, phase_of: np.ndarray) -> np.ndarray:
    """Samples with the magnitudes of one clip and the phase of another."""
    phase = np.exp(1j * np.angle(mel.stft(phase_of)))
    return mel.istft(np.abs(mel.stft(magnitudes_of)) * phase)


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_run(parser)
    parser.add_argument("--untrained", action="store_true", help="also its network before training")
    parser.add_argument("--ablate", action="store_true", help="also with true magnitudes, or phase")
    parser.add_argument("--no-dnsmos", action="store_true", help="which takes most of the time")
    arguments = parser.parse_args()
    task, model = open_model(arguments.run)
    vocoder = for_inference(task, model)
    mel, rate = vocoder.mel, vocoder.sample_rate
    listing = open_splits(task.data)[arguments.split].utterances
    recordings = [recording(utterance, rate) for utterance in listing]
    log_mels = [mel(samples) for samples in recordings]

    def report(name: str, copies: Clips, speed: str = "") -> None:
        result = scores(recordings, copies, rate, not arguments.no_dnsmos)
        print(f"{name:16} {result}  {speed}", flush=True)

    def measure(name: str, to_samples: Callable[[np.ndarray], np.ndarray]) -> Clips:
        to_samples(log_mels[0])
        start = time.process_time()
        copies = [to_samples(log_mel) for log_mel in log_mels]
        speed = sum(map(len, recordings)) / rate / (time.process_time() - start)
        report(name, copies, f"{speed:.0f} times real time")
        return copies

    pairs = list(zip(recordings, measure("vocoder", vocoder), strict=True))
    measure("Griffin-Lim", mel.griffin_lim)
    if arguments.untrained:
        measure("untrained", for_inference(task, task.build_model()))
    if arguments.ablate:
        report("true magnitudes", [mix(mel, real, copy) for real, copy in pairs])
        report("true phase", [mix(mel, copy, real) for real, copy in pairs])
