"""What decoding asks of the network, answered by Paddle."""

from collections.abc import Sequence

import numpy as np
from paddle import Tensor

from ...data.batching.batch import collate
from ...devices.device import input_for
from ...modules.pieces import map_large_members
from ...modules.precision import at_least_fp32
from .architecture import WINDOW_FRAMES
from .attention import Cache
from .network import Whisper


class CachedScorer:
    """Gives the search its logits, and reads each token only once."""

    def __init__(self, network: Whisper, cache: Cache, prompts: Sequence[list[int]]) -> None:
        self._network = network
        self._cache = cache.without_text()
        self._prompts = prompts
        self._rows = len(prompts)

    def first(self) -> np.ndarray:
        return self._read(self._prompts)

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> np.ndarray:
        if list(parents) != list(range(self._rows)):
            self._cache.keep_hypotheses(self._tensor(parents))
        self._rows = len(parents)
        return self._read([[token] for token in tokens])

    def keep_windows(self, windows: Sequence[int]) -> None:
        self._cache.keep_windows(self._tensor(windows))

    def _tensor(self, numbers: Sequence[object]) -> Tensor:
        # `input_for` lists all parameters of what it is given, so it gets the smallest layer.
        return input_for(self._network.decoder.norm, numbers)

    def _read(self, tokens: Sequence[list[int]]) -> np.ndarray:
        decoder = self._network.decoder
        states = decoder.step(self._tensor(tokens), self._cache)
        return on_host(decoder.logits(states[:, -1]))


class PaddleWindows:
    """`EncodedWindows` of a live network. `heads` are its alignment heads, as (layer, head)."""

    def __init__(
        self,
        network: Whisper,
        heads: Sequence[tuple[int, int]],
        windows: Sequence[np.ndarray],
        queries: int,
    ) -> None:
        self._network = network
        self._heads = heads
        self._cache = network.decoder.start(*_encode(network, windows), queries)

    def scorer(self, prompts: Sequence[list[int]]) -> CachedScorer:
        return CachedScorer(self._network, self._cache, prompts)

    def alignment_scores(self, tokens: np.ndarray) -> np.ndarray:
        cache = self._cache.without_text()
        self._network.decoder.step(input_for(self._network, tokens), cache)
        return on_host(cache.audio_scores(self._heads))


def _encode(network: Whisper, windows: Sequence[np.ndarray]) -> tuple[Tensor, Tensor | None]:
    padded = collate([{"x": window} for window in windows])
    features = input_for(network, padded["x"])
    lengths = padded["x_lengths"]
    if lengths.min() < lengths.max():
        return network.encoder(features, input_for(network, lengths))
    if lengths.max() < WINDOW_FRAMES:
        return network.encoder(features, None)
    return map_large_members(lambda full: network.encoder(full, None)[0], features), None


def on_host(x: Tensor) -> np.ndarray:
    return at_least_fp32(x).numpy()
