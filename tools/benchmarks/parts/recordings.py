"""The recordings that a trained model is measured on."""

from collections.abc import Callable, Sequence

import numpy as np

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.text.scoring import error_rates

Transcriber = Callable[[np.ndarray], str]


def recording(utterance: Utterance, rate: int) -> np.ndarray:
    return read_audio(utterance.audio, rate, utterance.start, utterance.duration, utterance.channel)


class Recordings:
    """A split's samples in memory, so that several recognisers hear the same."""

    def __init__(self, utterances: Sequence[Utterance], rate: int) -> None:
        self._clips = [recording(utterance, rate) for utterance in utterances]
        self._texts = [utterance.text for utterance in utterances]

    def word_error_rate(self, transcribe: Transcriber) -> float:
        heard = [transcribe(clip) for clip in self._clips]
        errors, words = error_rates(self._texts, heard)["wer"]
        return errors / words
