"""The log mel spectrogram that TTS models and vocoders share, and its Griffin-Lim inverse."""

import functools
import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

FLOOR = 1e-5
MOMENTUM = 0.99  # of the fast Griffin-Lim of Perraudin et al., 2013


@dataclass(frozen=True)
class Mel:
    """A mel transform in which frame t is centred on samples [t * hop, (t + 1) * hop)."""

    sample_rate: int
    n_fft: int
    hop_length: int
    mel_bins: int
    fmin: float = 0.0
    fmax: float | None = None

    style: ClassVar[str] = "standard"
    floor: ClassVar[float] = FLOOR
    log_unit: ClassVar[float] = 1.0  # the natural log of the logarithm's base

    def data_keys(self) -> dict[str, Any]:
        """The keys under `data:` that give this transform."""
        return {"mel_style": self.style} | asdict(self)

    @property
    def silence(self) -> float:
        """The log mel value of digital silence."""
        return math.log(self.floor) / self.log_unit

    def times(self, frames: int) -> np.ndarray:
        """The centres of so many frames, in seconds."""
        first = self.n_fft / 2 - self.margin
        return (np.arange(frames) + first / self.hop_length) * self.hop_length / self.sample_rate

    def frames(self, samples: int) -> int:
        """Return the number of frames that this many samples give, rounded up."""
        return -(-samples // self.hop_length)

    @property
    def margin(self) -> int:
        """How far a window reaches back beyond its hop."""
        return (self.n_fft - self.hop_length) // 2

    @functools.cached_property
    def window(self) -> np.ndarray:
        return np.hanning(self.n_fft + 1)[:-1].astype(np.float32)

    @property
    def edges(self) -> np.ndarray:
        """In hertz: where the first filter begins, each one's centre, and where the last ends."""
        low = _to_mel(self.fmin)
        high = _to_mel(self.fmax or self.sample_rate / 2)
        return _to_hertz(np.linspace(low, high, self.mel_bins + 2))

    @functools.cached_property
    def filters(self) -> np.ndarray:
        """[frequencies, mel_bins]: triangles of equal area on Slaney's scale."""
        edges = self.edges
        hertz = np.fft.rfftfreq(self.n_fft, 1 / self.sample_rate)
        triangles = [np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(self.mel_bins)]
        return (np.stack(triangles, axis=1) * 2 / (edges[2:] - edges[:-2])).astype(np.float32)

    @functools.cached_property
    def inverse_filters(self) -> np.ndarray:
        """[mel_bins, frequencies]: the pseudo-inverse, which maps mel bins to magnitudes."""
        return np.linalg.pinv(self.filters, 1e-3)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """[samples] -> [frames, mel_bins], the log of magnitudes."""
        mel = np.abs(self.stft(samples)) @ self.filters
        return (np.log(np.maximum(mel, self.floor)) / self.log_unit).astype(np.float32)

    def energy(self, samples: np.ndarray, log_mel: np.ndarray) -> np.ndarray:
        """[frames]: what a voice predicts of the loudness. `log_mel` is that of `samples`."""
        return np.log(np.linalg.norm(np.exp(log_mel), axis=1))

    def stft(self, samples: np.ndarray) -> np.ndarray:
        padded = self._pad(samples)
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.n_fft)[:: self.hop_length]
        return np.fft.rfft(windows * self.window)

    def _pad(self, samples: np.ndarray) -> np.ndarray:
        return np.pad(samples, (self.margin, self.margin + -len(samples) % self.hop_length))

    def istft(self, spectrum: np.ndarray) -> np.ndarray:
        pieces = np.fft.irfft(spectrum, self.n_fft) * self.window
        weights = np.broadcast_to(self.window**2, pieces.shape)
        return (self._overlap_add(pieces) / self._overlap_add(weights)).astype(np.float32)

    def _overlap_add(self, pieces: np.ndarray) -> np.ndarray:
        pieces = np.pad(pieces, ((0, 0), (0, -self.n_fft % self.hop_length)))
        count = len(pieces)
        hops = pieces.shape[1] // self.hop_length
        total = np.zeros((count + hops - 1, self.hop_length), pieces.dtype)
        for number, part in enumerate(np.split(pieces, hops, axis=1)):
            total[number : number + count] += part
        return total.ravel()[self.margin :][: count * self.hop_length]

    def griffin_lim(self, log_mel: np.ndarray, iterations: int = 32) -> np.ndarray:
        """Turn [frames, mel_bins] into [frames * hop_length] samples by estimating the phase."""
        magnitude = np.maximum(np.exp(log_mel * self.log_unit) @ self.inverse_filters, 0)
        phase = np.exp(2j * np.pi * np.random.default_rng(0).random(magnitude.shape))
        return self.istft(magnitude * self.improve_phase(magnitude, phase, iterations))

    def improve_phase(
        self, magnitude: np.ndarray, phase: np.ndarray, iterations: int
    ) -> np.ndarray:
        """Run fast Griffin-Lim on [frames, frequencies]. A phase is a complex number of size 1."""
        previous = np.zeros(magnitude.shape, np.complex64)
        for _ in range(iterations):
            samples = self.istft((magnitude * phase).astype(np.complex64))
            rebuilt = self.stft(samples)[: len(magnitude)]
            accelerated = rebuilt + MOMENTUM * (rebuilt - previous)
            phase = accelerated / (np.abs(accelerated) + 1e-12)
            previous = rebuilt
        return phase


@dataclass(frozen=True)
class PaddleSpeechMel(Mel):
    """PaddleSpeech's: frame t is centred on sample t * hop, and the logarithm's base is 10."""

    win_length: int = 1200  # The window is padded with zeros to `n_fft`.

    style: ClassVar[str] = "paddlespeech"
    floor: ClassVar[float] = 1e-10
    log_unit: ClassVar[float] = math.log(10)

    def frames(self, samples: int) -> int:
        return samples // self.hop_length + 1

    @property
    def margin(self) -> int:
        return self.n_fft // 2

    @functools.cached_property
    def window(self) -> np.ndarray:
        zeros = self.n_fft - self.win_length
        hann = np.hanning(self.win_length + 1)[:-1].astype(np.float32)
        return np.pad(hann, (zeros // 2, zeros - zeros // 2))

    def energy(self, samples: np.ndarray, log_mel: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.stft(samples), axis=1).astype(np.float32)

    def _pad(self, samples: np.ndarray) -> np.ndarray:
        return np.pad(samples, self.margin, "reflect")


# Slaney's scale: linear up to 1 kHz, which is 15 mel, and 27 mel for each factor of 6.4 above.
def _to_mel(hertz: float) -> float:
    return hertz * 0.015 if hertz < 1000 else 15 + 27 * np.log(hertz / 1000) / np.log(6.4)


def _to_hertz(mel: np.ndarray) -> np.ndarray:
    return np.where(mel < 15, mel / 0.015, 1000 * 6.4 ** ((mel - 15) / 27))


def cepstra(log_mel: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` cepstral coefficients of each frame of [frames, bins].

    They are scaled so that log_mel[n] = c[0] + 2 * sum(c[k] * cos(pi * k * (n + 0.5) / bins)).
    """
    bins = log_mel.shape[1]
    cosines = np.cos(np.pi * np.outer(np.arange(bins) + 0.5, np.arange(min(count, bins))) / bins)
    return log_mel @ (cosines / bins).astype(np.float32)
