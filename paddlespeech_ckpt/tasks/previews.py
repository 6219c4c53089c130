"""What VisualDL and TensorBoard show of generated speech."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..audio.io import wav_bytes
from ..audio.mel import Mel
from ..data.probe import read_screened
from ..data.utterance import Utterance
from ..errors import InputError, ReadError
from ..terminal import log
from ..training.media import Picture, Sound

_SPECTROGRAM_HEIGHT = 160  # pixels
_ALIGNMENT_HEIGHTS = 340, 1440  # It grows with the tokens, to give each a label.
_LABELLED_KILOHERTZ = (0.5, 1, 2, 4, 8, 16)


def speech_preview(
    number: int,
    utterance: Utterance,
    samples: np.ndarray,
    generated: np.ndarray,
    real: np.ndarray,
    mel: Mel,
) -> dict[str, Any]:
    """Return the sounds and the picture of one utterance, by their tags.

    Args:
        number: of the utterance among those that are shown.
        utterance: gives the picture a title, and adds the recording's sound.
        samples: the generated speech.
        generated: its log mel, [frames, bins].
        real: the log mel of the recording.
        mel: the transform that both were made with.
    """
    from .plots import plot  # Only rank zero of a run needs its libraries.

    rate = mel.sample_rate
    panels = {"predicted": generated, "real": real}
    title = utterance.text or utterance.id
    picture = plot(
        title, panels, _frequency_labels(mel), mel.hop_length / rate, _SPECTROGRAM_HEIGHT
    )
    shown = {
        f"audio/{number}": Sound(wav_bytes(samples, rate), rate),
        f"predicted_and_real/{number}": picture,
    }
    try:
        recording = read_screened(utterance, rate)
    except (InputError, ReadError) as error:  # A run on cached features can do without the file.
        log.debug("The recording of %s is not shown: %s", utterance.id, error)
        return shown
    return shown | {f"audio/{number}_recording": Sound(wav_bytes(recording, rate), rate)}


def alignment_picture(
    text: str, symbols: Sequence[str], durations: np.ndarray, mel: Mel
) -> Picture:
    """Return a picture of which token is spoken when.

    Args:
        text: the title.
        symbols: the name of each token.
        durations: the frames of each token.
        mel: the transform that the frames belong to.
    """
    from .plots import LINE, plot

    path = np.eye(len(durations)).repeat(durations, axis=0)
    height = int(np.clip(LINE * len(durations), *_ALIGNMENT_HEIGHTS))
    panels = {"tokens of the recording": path}
    return plot(text, panels, list(enumerate(symbols)), mel.hop_length / mel.sample_rate, height)


def _frequency_labels(mel: Mel) -> list[tuple[float, str]]:
    peaks = mel.filters.argmax(0) * mel.sample_rate / mel.n_fft / 1000
    return [
        (float(np.interp(kilohertz, peaks, range(len(peaks)))), f"{kilohertz} kHz")
        for kilohertz in _LABELLED_KILOHERTZ
        if peaks[0] <= kilohertz <= peaks[-1]
    ]
