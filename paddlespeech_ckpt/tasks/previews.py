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
    samples: np.ndarray,
    sample_rate: int,
    generated: np.ndarray,
    real: np.ndarray,
    utterance: Utterance | None = None,
    mel: Mel | None = None,
) -> dict[str, Any]:
    """Return the sounds and the picture of one utterance, by their tags.

    Args:
        number: of the utterance among those that are shown.
        samples: the generated speech.
        sample_rate: of `samples`.
        generated: its log mel, [frames, bins].
        real: the log mel of the recording.
        utterance: gives the picture a title, and adds the recording's sound.
        mel: gives the picture axes in seconds and hertz.
    """
    from .plots import plot  # Only rank zero of a run needs its libraries.

    picture = plot(
        utterance.text or utterance.id if utterance else "",
        {"predicted": generated, "real": real},
        _frequency_labels(mel) if mel else [],
        mel.hop_length / mel.sample_rate if mel else None,
        _SPECTROGRAM_HEIGHT,
    )
    shown = {
        f"audio/{number}": Sound(wav_bytes(samples, sample_rate), sample_rate),
        f"predicted_and_real/{number}": picture,
    }
    recording = _recording(utterance, sample_rate) if utterance else None
    if recording:
        shown[f"audio/{number}_recording"] = recording
    return shown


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


def _recording(utterance: Utterance, sample_rate: int) -> Sound | None:
    try:
        return Sound(wav_bytes(read_screened(utterance, sample_rate), sample_rate), sample_rate)
    except (InputError, ReadError) as error:  # A run on cached features can do without the file.
        log.debug("The recording of %s is not shown: %s", utterance.id, error)
        return None
