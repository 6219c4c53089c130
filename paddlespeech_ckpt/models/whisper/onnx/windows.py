"""What decoding asks of the network, answered by ONNX Runtime."""

from collections.abc import Sequence

import numpy as np

from ....devices.onnx_session import Session
from . import sherpa

_MASKED = -1e4


class OnnxWindows:
    """`EncodedWindows` of an export. Windows are encoded one by one, and decoded together."""

    def __init__(
        self, encoder: Session, decoder: Session, windows: Sequence[np.ndarray], queries: int
    ) -> None:
        self._decoder = decoder
        longest = max(len(window) for window in windows) // 2
        bias = np.full((len(windows), 1, 1, longest), _MASKED, np.float32)
        self._audio = {sherpa.AUDIO_BIAS: bias}
        for row, window in enumerate(windows):
            inputs = {sherpa.MEL: window.T[None], sherpa.MARGIN: np.array([0])}
            keys, values = encoder(inputs)
            layers, _, heads, size, positions = keys.shape
            if row == 0:
                all_keys = np.zeros((layers, len(windows), heads, size, longest), np.float32)
                all_values = np.zeros((layers, len(windows), heads, longest, size), np.float32)
            all_keys[:, row, :, :, :positions] = keys[:, 0]
            all_values[:, row, :, :positions] = values[:, 0]
            bias[row, :, :, :positions] = 0
        for number in range(layers):
            self._audio[sherpa.of_layer(sherpa.AUDIO_KEYS, number)] = all_keys[number]
            self._audio[sherpa.of_layer(sherpa.AUDIO_VALUES, number)] = all_values[number]
        self._layers = layers

    def scorer(self, prompts: Sequence[list[int]]) -> "OnnxScorer":
        return OnnxScorer(self._decoder, self._layers, self._audio, np.array(prompts))

    def alignment_scores(self, tokens: np.ndarray) -> np.ndarray:
        _, weights = OnnxScorer(self._decoder, self._layers, self._audio, tokens).read(tokens)
        return np.log(np.maximum(weights, np.finfo(np.float32).tiny))


class OnnxScorer:
    """Gives the search its logits. `audio` are the decoder's inputs with a row for each window."""

    def __init__(
        self, decoder: Session, layers: int, audio: dict[str, np.ndarray], prompts: np.ndarray
    ) -> None:
        self._decoder = decoder
        self._audio = dict(audio)
        self._prompts = prompts
        self._keys = self._values = np.zeros((layers, len(prompts), 0, 0), np.float32)
        self._offset = 0

    def first(self) -> np.ndarray:
        return self.read(self._prompts)[0]

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> np.ndarray:
        if list(parents) != list(range(self._keys.shape[1])):
            self._keys = self._keys.take(parents, axis=1)
            self._values = self._values.take(parents, axis=1)
        return self.read(np.array(tokens)[:, None])[0]

    def keep_windows(self, windows: Sequence[int]) -> None:
        for name, rows in self._audio.items():
            self._audio[name] = rows.take(windows, axis=0)

    def read(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits after `tokens`, and the attention weights of the alignment heads."""
        no_stack = np.zeros((0,) * 5, np.float32)
        inputs = {
            sherpa.TOKENS: tokens,
            sherpa.TEXT_KEYS: self._keys,
            sherpa.TEXT_VALUES: self._values,
            sherpa.AUDIO_KEYS: no_stack,
            sherpa.AUDIO_VALUES: no_stack,
            sherpa.OFFSET: np.array([self._offset]),
            sherpa.LOGIT_BIAS: np.zeros(1, np.float32),
            sherpa.IS_BY_LAYER: np.array([True]),
        }
        logits, self._keys, self._values, weights = self._decoder(inputs | self._audio)
        self._offset += tokens.shape[1]
        return logits[:, -1], weights
