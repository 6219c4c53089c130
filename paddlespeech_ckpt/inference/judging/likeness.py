"""How like its speaker a voice sounds, by Resemblyzer's speaker encoder.

The encoder is three LSTM layers, trained with the GE2E loss (Wan et al. 2018). It runs in NumPy, so
an ONNX export is judged without Paddle.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...audio.lstm import lstm_step
from ...audio.mel import Mel
from ...checkpoint.torch_files import TorchFile
from ...data.utterance import Utterance
from ...errors import InputError
from ...extras import import_extra
from .quality import RATE

_MEL = Mel(RATE, n_fft=400, hop_length=160, mel_bins=40)
_LAYERS = 3
_LEAST_LEVEL = 10 ** (-30 / 20)  # root mean square. A quieter clip is amplified to it.
_WINDOW_FRAMES = 160
_STEP_FRAMES = 77
_LEAST_FILLED = 0.75  # of the last window
_DETECTOR_SAMPLES = 480
_DETECTOR_STRICTNESS = 3

_LONG_SECONDS = 2  # A shorter clip is padded with silence, which pulls a centroid away from speech.
_MOST_IN_CENTROID = 64


class SpeakerEncoder:
    """`path` is Resemblyzer's `pretrained.pt`."""

    def __init__(self, path: Path) -> None:
        self._webrtcvad = import_extra("webrtcvad", "judge", "Rating a voice's likeness")
        file = TorchFile(path)
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        names = [f"lstm.{kind}_l{layer}" for layer in range(_LAYERS) for kind in kinds]
        try:
            state = file.content["model_state"]
            stored = {name: state[name] for name in (*names, "linear.weight", "linear.bias")}
        except (KeyError, TypeError):
            raise InputError(
                f"{path} is not a speaker encoder. Name Resemblyzer's pretrained.pt."
            ) from None
        self._weights = {name: np.asarray(array) for name, array in file.read(stored).items()}

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Return the embedding of `samples` at `RATE`, which has length 1."""
        level = float(np.sqrt(np.mean(samples**2)))
        samples = samples * max(1, _LEAST_LEVEL / level) if level else samples
        x = _windows(self._without_pauses(samples))
        for layer in range(_LAYERS):
            x = self._lstm(layer, x)
        outputs = x[:, -1] @ self._weights["linear.weight"].T + self._weights["linear.bias"]
        return _unit(_unit(outputs.clip(min=0)).sum(axis=0))

    def _without_pauses(self, samples: np.ndarray) -> np.ndarray:
        """The encoder was trained on audio that was cut by this detector, and in this way."""
        count = len(samples) // _DETECTOR_SAMPLES
        frames = samples[: count * _DETECTOR_SAMPLES].reshape(count, _DETECTOR_SAMPLES)
        if not count:
            return samples
        detector = self._webrtcvad.Vad(_DETECTOR_STRICTNESS)
        integers = (frames.clip(-1, 1) * 32767).round().astype(np.int16)
        is_voiced = [detector.is_speech(frame.tobytes(), RATE) for frame in integers]
        is_speech = sliding_window_view(np.pad(is_voiced, (3, 4)), 8).mean(axis=1) > 0.5
        is_near_speech = sliding_window_view(np.pad(is_speech, 3), 7).any(axis=1)
        return frames[is_near_speech].ravel()

    def _lstm(self, layer: int, x: np.ndarray) -> np.ndarray:
        """[windows, frames, inputs] -> [windows, frames, width]."""

        def weight(kind: str) -> np.ndarray:
            return self._weights[f"lstm.{kind}_l{layer}"]

        from_inputs = x @ weight("weight_ih").T + weight("bias_ih") + weight("bias_hh")
        recurrent = weight("weight_hh").T
        hidden = cell = np.zeros((len(x), len(recurrent)), np.float32)
        outputs = []
        for frame in from_inputs.swapaxes(0, 1):
            gates = (frame + hidden @ recurrent).reshape(len(x), 4, -1).swapaxes(0, 1)
            hidden, cell = lstm_step(gates, cell)
            outputs.append(hidden)
        return np.stack(outputs, axis=1)


class Likeness:
    """The cosine between a clip's embedding and the centroid of its speaker's recordings.

    Args:
        encoder: gives a clip's embedding.
        recordings: of the speakers. One who has none is compared with the utterance's own.
        read: gives a recording's samples at `RATE`.
    """

    def __init__(
        self,
        encoder: Callable[[np.ndarray], np.ndarray],
        recordings: Iterable[Utterance],
        read: Callable[[Utterance], np.ndarray],
    ) -> None:
        self._encoder = encoder
        self._read = read
        self._by_speaker: dict[str | None, list[Utterance]] = defaultdict(list)
        for recording in recordings:
            self._by_speaker[recording.speaker].append(recording)
        self._centroids: dict[str | None, np.ndarray] = {}

    def __call__(self, utterance: Utterance, samples: np.ndarray) -> float:
        speaker = utterance.speaker
        if speaker in self._by_speaker and speaker not in self._centroids:
            self._centroids[speaker] = self._centroid(self._by_speaker[speaker])
        centroid = self._centroids.get(speaker)
        if centroid is None:
            centroid = self._centroid([utterance])
        return float(self._encoder(samples) @ centroid)

    def _centroid(self, recordings: list[Utterance]) -> np.ndarray:
        long = [one for one in recordings if one.seconds >= _LONG_SECONDS] or recordings
        spread = long[:: math.ceil(len(long) / _MOST_IN_CENTROID)]
        return _unit(np.sum([self._encoder(self._read(one)) for one in spread], axis=0))


def _windows(samples: np.ndarray) -> np.ndarray:
    """Return [windows, frames, mel bins] of power, in overlapping windows of 1.6 s."""
    hop = _MEL.hop_length
    frames = len(samples) // hop + 1
    starts = list(range(0, max(1, frames - _WINDOW_FRAMES + _STEP_FRAMES + 1), _STEP_FRAMES))
    if len(starts) > 1 and len(samples) / hop - starts[-1] < _LEAST_FILLED * _WINDOW_FRAMES:
        starts.pop()
    # Half a hop in front centres frame t on the sample t * hop.
    padded = np.pad(samples, (hop // 2, _WINDOW_FRAMES * hop))
    power = np.abs(_MEL.stft(padded)) ** 2 @ _MEL.filters
    return np.stack([power[start : start + _WINDOW_FRAMES] for start in starts], dtype=np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
