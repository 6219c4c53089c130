"""Recognition of audio that is still arriving."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from ..assets import Assets
from ..audio import activity
from ..audio.recordings import as_samples, check_sample_rate
from ..audio.segments import best_cut
from ..decoding import ctc_search
from ..decoding.search import Search
from ..decoding.settings import SegmentKeys
from ..decoding.word_times import fit_to_speech, timed_transcript
from ..errors import InputError
from ..models.ctc.chunks import ChunkEncoder, Chunking
from ..text.transcript import Transcript

_LEADING_SECONDS = 1.0
_LISTENED_SECONDS = 1.0  # While a stream waits for speech, it keeps so much for the detector.


@dataclass(frozen=True)
class StreamingModel:
    """What the streams of one recogniser share."""

    encoder: ChunkEncoder
    chunking: Chunking
    assets: Assets
    search: Search
    settings: SegmentKeys


class Stream:
    """Takes audio piece by piece, and splits it into utterances at its endpoints.

    It holds the audio and the scores of one utterance, and only the text of earlier ones. The
    results do not depend on how the audio is cut into pieces.

    Args:
        model: the recogniser's parts.
        sample_rate: that of the audio.
        endpoint_seconds: an utterance ends after so long without a new token.
    """

    _is_waiting: bool  # for a sound that may be the utterance's first speech

    def __init__(self, model: StreamingModel, sample_rate: int, endpoint_seconds: float) -> None:
        if not endpoint_seconds >= 0.1:
            raise InputError(f"the pause at an endpoint is {endpoint_seconds} s. Give 0.1 or more.")
        self._model = model
        self._endpoint_seconds = endpoint_seconds
        self._frontend = model.assets.frontend
        self._tokenizer = model.assets.tokenizer
        self._rate = self._frontend.data.sample_rate
        rate = check_sample_rate(sample_rate)
        self._resampler = None if rate == self._rate else soxr.ResampleStream(rate, self._rate, 1)
        hop = int(self._rate * self._frontend.frame_seconds)
        self._frame_samples = hop * model.chunking.subsampling  # of an output frame
        self._chunk_samples = self._frame_samples * model.chunking.chunk_size
        self._window_samples = hop * model.chunking.window
        while self._frontend.frames(self._window_samples) < model.chunking.window:
            self._window_samples += hop
        self._odd_byte = b""
        self._finals: list[str] = []
        self._samples, self._start = np.zeros(0, np.float32), 0  # from the utterance's start on
        self._begin_utterance(0)

    @property
    def partial(self) -> str:
        """The greedy text of the current utterance so far. Its final text may differ."""
        return self._tokenizer.decode(ctc_search.greedy(self._scores, self._tokenizer.blank))

    @property
    def text(self) -> str:
        """All that has been heard: the final texts, then the partial one."""
        return " ".join([*self._finals, self.partial]).strip()

    def feed(self, samples: Any) -> list[Transcript]:
        """Add audio: an array of samples, or the bytes of 16-bit little-endian mono samples.

        Returns the final results of the utterances that have ended in it. The times of their words
        count from the start of the stream.
        """
        if isinstance(samples, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(samples)
            whole = len(data) - len(data) % 2
            samples = np.frombuffer(data[:whole], "<i2")
            self._odd_byte = data[whole:]
        mono = as_samples(samples).mean(axis=1)
        return self._add(self._resampler.resample_chunk(mono) if self._resampler else mono)

    def flush(self) -> list[Transcript]:
        """End the current utterance now, and return its final result if it has any text."""
        finals = []
        if self._resampler:
            finals += self._add(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
            self._resampler.clear()
        if not self._is_waiting or activity.has_speech(self._speech_before(len(self._samples))):
            while self._encode_chunk():
                pass
        return finals + self._end_utterance(len(self._samples))

    def finish(self) -> str:
        """End the current utterance, and return the text of the whole stream."""
        self.flush()
        return self.text

    def _add(self, samples: np.ndarray) -> list[Transcript]:
        self._samples = np.concatenate([self._samples, samples])
        finals = []
        while len(self._samples) >= self._position + self._window_samples:
            if self._is_waiting:
                self._listen_for_speech()
                continue
            self._encode_chunk()
            if endpoint := self._find_endpoint():
                finals += self._end_utterance(endpoint)
        return finals

    def _begin_utterance(self, position: int) -> None:
        """Forget the samples before `position`, and the encoder's state."""
        self._samples = self._samples[position:]
        self._start = self._start + position
        self._position = 0  # in `_samples`, of the next chunk
        self._scores = np.zeros((0, len(self._tokenizer)), np.float32)
        self._caches: Any = self._model.chunking.empty_caches()
        self._is_waiting = self._model.settings.silence_guard

    def _listen_for_speech(self) -> None:
        """Pass over one chunk without speech, or else start to encode from what has been kept."""
        heard = self._position + self._window_samples
        if activity.has_speech(self._speech_before(heard)):
            self._is_waiting = False
            self._position = 0
        elif heard < _LISTENED_SECONDS * self._rate:
            self._position += self._chunk_samples
        else:
            self._samples = self._samples[self._chunk_samples :]
            self._start += self._chunk_samples

    def _speech_before(self, position: int) -> np.ndarray:
        return activity.speech_probabilities(self._samples[:position], self._rate)

    def _encode_chunk(self) -> bool:
        """Encode the next chunk, which may be short. Returns False if there is too little audio."""
        model = self._model
        first = len(self._scores) * self._frame_samples
        samples = self._samples[first : first + self._window_samples]
        if self._frontend.frames(len(samples)) <= model.chunking.right_context:
            return False
        features = self._frontend.extract(samples)
        scores, self._caches = model.encoder(features, len(self._scores), self._caches)
        self._scores = np.concatenate([self._scores, scores])
        self._position = len(self._scores) * self._frame_samples
        return True

    def _find_endpoint(self) -> int | None:
        """Return the position at which the utterance ends, or None if it goes on."""
        spikes = np.flatnonzero(self._scores.argmax(axis=1) != self._tokenizer.blank)
        pause = (len(self._scores) - 1 - spikes.max(initial=-1)) * self._frame_samples
        # Before the first token, a short wait would cut into the first word.
        wait = max(self._endpoint_seconds, 0 if len(spikes) else _LEADING_SECONDS) * self._rate
        if pause >= wait:
            # A token comes after its sound, so the next word may have begun in this pause.
            return self._position - round(wait / 2)
        if self._position >= self._model.settings.segment_seconds * self._rate:
            probabilities = self._speech_before(self._position)
            return activity.samples_in(best_cut(probabilities, len(probabilities) - 1), self._rate)
        return None

    def _end_utterance(self, position: int) -> list[Transcript]:
        scores = self._scores[: position // self._frame_samples]
        start = self._start / self._rate
        samples = self._samples[:position]
        self._begin_utterance(position)
        if not len(scores):
            return []
        tokens = self._model.search(scores)[0].tokens
        seconds = self._frame_samples / self._rate
        heard = timed_transcript(self._tokenizer, tokens, scores, seconds)
        if not heard.text:
            return []
        probabilities = activity.speech_probabilities(samples, self._rate)
        # Only now is there enough of a sound to tell the onset of music from that of a word.
        if self._model.settings.silence_guard and not activity.has_speech(probabilities):
            return []
        self._finals.append(heard.text)
        return [Transcript().followed_by(fit_to_speech(heard, probabilities), start)]
