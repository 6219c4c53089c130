"""Silero VAD's network in NumPy: a spectrogram, four convolutions and an LSTM."""

import functools
import threading
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from ..lstm import lstm_step, sigmoid

RATE = 16000
FRAME = 512  # samples for each probability
CONTEXT = 64  # The network also reads so many samples before a frame.

_WINDOW = 256
_HOP = 128
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_WIDTH = 128
_FRAMES_AT_ONCE = 64  # so that the layers' results stay in the CPU's cache
_BLAS_LOCK = threading.Lock()  # The limit is the process's, and is put back after each call.


class Silero:
    """Scores the frames of one recording in their order, and keeps the LSTM's state."""

    def __init__(self) -> None:
        self._hidden = np.zeros(_WIDTH, np.float32)
        self._cell = np.zeros(_WIDTH, np.float32)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Return the probability of speech in each of the float32 [frames, CONTEXT + FRAME]."""
        firsts = range(0, len(frames), _FRAMES_AT_ONCE)
        # The products are small. On a busy machine, threads would take ten times as long.
        with _BLAS_LOCK, _openblas().limit(limits=1):
            return np.concatenate([self._score(frames[n : n + _FRAMES_AT_ONCE]) for n in firsts])

    def _score(self, frames: np.ndarray) -> np.ndarray:
        x = _spectrogram(frames)
        for name, stride in _STRIDES.items():
            x = np.maximum(_convolve(x, name, stride), 0)
        x = np.maximum(self._lstm(x[:, 0]), 0)
        weights = _weights()
        return sigmoid(x @ weights["final_conv.weight"][0, :, 0] + weights["final_conv.bias"])

    def _lstm(self, x: np.ndarray) -> np.ndarray:
        weights = _weights()
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        inputs = x @ weights["lstm_cell.weight_ih"].T + bias
        recurrent = weights["lstm_cell.weight_hh"]
        outputs = np.empty_like(x)
        for number, row in enumerate(inputs):
            gates = (row + recurrent @ self._hidden).reshape(4, _WIDTH)
            self._hidden, self._cell = lstm_step(gates, self._cell)
            outputs[number] = self._hidden
        return outputs


def _spectrogram(frames: np.ndarray) -> np.ndarray:
    """Return the magnitudes [frames, 4 windows, bins]."""
    padded = np.pad(frames, ((0, 0), (0, CONTEXT)), "reflect")
    windows = sliding_window_view(padded, _WINDOW, axis=1)[:, ::_HOP]
    parts = windows.reshape(-1, _WINDOW) @ _weights()["stft_conv.weight"][:, 0].T
    real, imaginary = np.split(parts, 2, axis=1)
    return np.sqrt(real**2 + imaginary**2).reshape(*windows.shape[:2], -1)


def _convolve(x: np.ndarray, name: str, stride: int) -> np.ndarray:
    """Convolve [frames, steps, channels] along the steps, three at a time."""
    kernel = _weights()[f"{name}.weight"]
    padded = np.pad(x, ((0, 0), (1, 1), (0, 0)))
    patches = sliding_window_view(padded, 3, axis=1)[:, ::stride]
    y = patches.reshape(-1, kernel[0].size) @ kernel.reshape(len(kernel), -1).T
    return (y + _weights()[f"{name}.bias"]).reshape(*patches.shape[:2], -1)


@functools.cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


@functools.cache
def _weights() -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(Path(__file__).with_name("silero_vad_16k.safetensors"))
