"""What a transducer's search asks of the network, answered by ONNX Runtime."""

from collections.abc import Mapping, Sequence

import numpy as np

from ....devices.onnx_session import Session
from ....tasks.graph import DECODER_GRAPH, ENCODER_GRAPH, JOINER_GRAPH
from ....tokenizers.table import Tokenizer
from . import sherpa


class OnnxSteps:
    """The `Steps` of an export, and its encoder. It takes and gives our own ids."""

    def __init__(self, graphs: Mapping[str, Session], tokenizer: Tokenizer) -> None:
        self._encoder = graphs[ENCODER_GRAPH]
        self._decoder = graphs[DECODER_GRAPH]
        self._joiner = graphs[JOINER_GRAPH]
        sizes = self._encoder.metadata
        self._width = int(sizes["pred_hidden"])
        self._layers = int(sizes["pred_rnn_layers"])
        self._order = sherpa.token_order(tokenizer)
        self.subsampling = int(sizes["subsampling_factor"])
        self.blank = tokenizer.blank
        self.durations = int(self._joiner.metadata["durations"])

    def encode(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Normalised features -> [batch, frames, width] and the lengths."""
        encoded = [self._encode_one(clip) for clip in clips]  # A batch would only add padding.
        lengths = np.array([len(frames) for frames in encoded])
        padded = [np.pad(frames, ((0, lengths.max() - len(frames)), (0, 0))) for frames in encoded]
        return np.stack(padded), lengths

    def predict(
        self, tokens: np.ndarray, states: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of `states` is [2, layers, width]."""
        if states is None:
            states = np.zeros((len(tokens), 2, self._layers, self._width), np.float32)
        hidden, cells = states.transpose(1, 2, 0, 3)
        inputs = {
            sherpa.TOKENS: self._order[tokens, None].astype(np.int32),
            sherpa.TOKEN_COUNTS: np.ones(len(tokens), np.int32),
            sherpa.HIDDEN: hidden,
            sherpa.CELLS: cells,
        }
        text, _, *after = self._decoder(inputs)
        return text[:, :, 0], np.stack(after).transpose(2, 0, 1, 3)

    def join(self, audio: np.ndarray, text: np.ndarray) -> np.ndarray:
        inputs = {sherpa.AUDIO: audio[:, :, None], sherpa.TEXT: text[:, :, None]}
        logits = self._joiner(inputs)[0][:, 0, 0]
        logits[:, : len(self._order)] = logits[:, self._order]
        return logits

    def _encode_one(self, clip: np.ndarray) -> np.ndarray:
        inputs = sherpa.encoder_inputs(clip[None], np.array([len(clip)]))
        audio, _ = self._encoder(inputs | {sherpa.CONVERT_BINS: np.zeros(1, np.float32)})
        return audio[0].T
