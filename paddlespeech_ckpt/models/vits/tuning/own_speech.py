"""The first stage's examples: the voice's own speech, whose latent vectors are known."""

import functools

import numpy as np
import paddle
from paddle import Tensor, nn

from ....data.batching.batch import Batch, collate
from ....devices.device import upload
from ..frontend import VitsFrontend
from .encoder import EncoderInput

# Of the latent vectors' noise, the durations and their noise. Nearly all of the prior's noise is
# wanted, since the encoder has to learn how much of it there is.
_SCALES = np.array([0.9, 1, 0.8], np.float32)
_KEPT_SENTENCES = 512
_COLOUR_COSINES = 10  # so few that they follow a spectrum's slope, and not its harmonics


class OwnSpeech:
    """Has the voice read a batch's texts, and colours the result like the batch's recordings.

    The colouring makes the encoder map the new speaker to latent vectors that the voice knows.
    What differs between the two speakers is then left for the decoder to learn.

    Args:
        frontend: gives the spectrogram.
        encoder_input: turns that into the encoder's input.
        is_constant: whether the voice's weights stay as they are. Only then are readings kept for
            later epochs, because a resumed run makes them again and must get the same.
    """

    def __init__(
        self, frontend: VitsFrontend, encoder_input: EncoderInput, is_constant: bool
    ) -> None:
        self._frontend = frontend
        self._encoder_input = encoder_input
        self._reading = functools.lru_cache(_KEPT_SENTENCES if is_constant else 0)(self._read)

    def __call__(self, network: nn.Layer, batch: Batch) -> Batch:
        """A batch of `features` and `latents`, with their lengths."""
        examples = []
        names = "tokens", "tokens_lengths", "speakers", "features", "features_lengths"
        rows = zip(*(batch[name].numpy() for name in names), strict=True)
        for tokens, length, speaker, recorded, frames in rows:
            features, latents = self._reading(network, tuple(tokens[:length]), int(speaker))
            examples.append({"features": coloured(features, recorded[:frames]), "latents": latents})
        return {name: upload(value) for name, value in collate(examples).items()}

    def _read(
        self, network: nn.Layer, tokens: tuple[int, ...], speaker: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([speaker, *tokens])

        def noise(like: Tensor) -> Tensor:
            return upload(rng.standard_normal(like.shape, np.float32)).astype(like.dtype)

        text = upload(np.array([tokens])), upload(np.array([len(tokens)]))
        was_training = network.training
        network.eval()
        with paddle.no_grad():
            vector = network.speaker_vectors(upload(np.array([speaker])))
            latents, _ = network.draw_latents(*text, vector, upload(_SCALES), noise)
            samples = network.decoder(latents, vector).astype("float32").numpy()
        if was_training:
            network.train()
        return self._encoder_input(self._frontend(samples)), latents[0].astype("float32").numpy()


def coloured(features: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Log spectra [frames, bins], filtered so that their speech has the mean envelope of `like`."""
    bins = features.shape[1]
    cosines = np.cos(np.outer(np.arange(bins) + 0.5, np.arange(_COLOUR_COSINES)) * np.pi / bins)
    basis = cosines[:, :bins] / np.linalg.norm(cosines[:, :bins], axis=0)
    difference = _speech_mean(like) - _speech_mean(features)
    return features + (basis @ (difference @ basis)).astype(features.dtype)


def _speech_mean(features: np.ndarray) -> np.ndarray:
    """The mean of the louder frames, so that the pauses' length does not count."""
    levels = features.mean(axis=1)
    return features[levels >= np.quantile(levels, 1 / 3)].mean(axis=0)
