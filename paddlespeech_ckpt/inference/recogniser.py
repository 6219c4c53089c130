"""A trained recogniser, ready to use. Paddle or ONNX Runtime runs its network."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..audio.recordings import Recording, name_of
from ..audio.segments import segments
from ..data.batching.plan import ordered_batches
from ..data.frontends.base import Frontend
from ..data.probe import is_silent
from ..decoding.settings import SegmentKeys
from ..decoding.word_times import fit_to_speech
from ..errors import InputError
from ..schema import Recipe
from ..tasks.batch_splitter import BatchSplitter
from ..text.languages import LanguageRule
from ..text.transcript import Transcript
from .stream import Stream, StreamingModel

# The extracted features of a batch of segments, their languages as far as they are known, and
# whether to time words -> their transcripts.
BatchDecoder = Callable[[Sequence[np.ndarray], Sequence[str | None], bool], list[Transcript]]

ENDPOINT_SECONDS = 1.0
_SORTED_BATCHES = 8  # how many batches of audio are held at once, to be sorted by length


@dataclass(frozen=True)
class _Segment:
    recording: int
    name: str  # of the recording
    start: float
    seconds: float
    features: np.ndarray
    speech: np.ndarray  # the detector's probabilities


@dataclass(frozen=True)
class Piece:
    """What was heard in one segment of a recording."""

    recording: int  # its number in the call
    start: float  # in seconds from the start of the file. The words' times count from here.
    transcript: Transcript
    speech: np.ndarray  # the detector's probabilities


class Recogniser:
    """Cuts recordings into segments at their pauses, and decodes those in batches.

    A batch is split if its error `is_out_of_memory`. `key_to_save_memory` is the task's.
    """

    def __init__(
        self,
        model: Any,
        recipe: Recipe,
        frontend: Frontend,
        decoder: BatchDecoder,
        streaming: StreamingModel | None = None,
        is_out_of_memory: Callable[[BaseException], bool] = lambda error: False,
        key_to_save_memory: Callable[[float], str | None] = lambda seconds: None,
        language_choice: LanguageRule | None = None,
    ) -> None:
        self.model = model
        self.frontend = frontend
        self.sample_rate = recipe.data.sample_rate
        self._decoder = decoder
        self._streaming = streaming
        self._language_choice = language_choice
        self._splitter = BatchSplitter(is_out_of_memory)
        self._key_to_save_memory = key_to_save_memory
        self._settings = decode = recipe.section("decode", SegmentKeys)
        # A decoder with a `batch_size` needs several of the longest segments at once to be fast.
        wanted_seconds = getattr(decode, "batch_size", 0) * decode.segment_seconds
        self._batch_seconds = max(recipe.data.batch_seconds, wanted_seconds)

    def transcribe(self, audio: Recording, sample_rate: int | None = None) -> str:
        """Return the text of one recording of any length.

        Args:
            audio: a path, the bytes of an audio file, a file that is open for binary reading, or
                an array of samples.
            sample_rate: that of an array. Default: the model's.
        """
        return self.transcribe_all([audio], sample_rate=sample_rate, with_words=False)[0].text

    def transcribe_all(
        self,
        files: Iterable[Recording],
        channel: int | None = None,
        sample_rate: int | None = None,
        with_words: bool = True,
        languages: Sequence[str | None] | None = None,
    ) -> list[Transcript]:
        """Return each recording's text and timed words. The recordings share batches.

        Args:
            files: recordings in any of the forms that `transcribe` takes.
            channel: the channel to hear, from 0. Without it the channels are averaged.
            sample_rate: that of the arrays. Default: the model's.
            with_words: False leaves `words` empty, which saves the time to place them.
            languages: each recording's, as in the rows of a listing. Only Whisper reads them.
        """
        if isinstance(files, str | bytes | os.PathLike | io.IOBase):
            raise InputError("transcribe_all takes a list of recordings. Put this one in a list.")
        recordings = list(files)
        transcripts = [Transcript() for _ in recordings]
        for piece in self.pieces(recordings, channel, sample_rate, with_words, languages):
            whole = transcripts[piece.recording]
            transcripts[piece.recording] = whole.followed_by(piece.transcript, piece.start)
        return transcripts

    def pieces(
        self,
        recordings: Sequence[Recording],
        channel: int | None = None,
        sample_rate: int | None = None,
        with_words: bool = True,
        languages: Sequence[str | None] | None = None,
    ) -> Iterator[Piece]:
        """Yield the parts that `transcribe_all` joins, in order. The arguments are the same."""
        choice = self._language_choice
        named = languages or [None] * len(recordings)
        if len(named) != len(recordings):
            raise InputError("transcribe_all needs as many languages as recordings.")
        known = [choice.of_row(language) if choice else None for language in named]
        for group in self._groups_of_segments(recordings, channel, sample_rate):
            for segment, part in zip(group, self._decode(group, known, with_words), strict=True):
                fitted = fit_to_speech(part, segment.speech)
                yield Piece(segment.recording, segment.start, fitted, segment.speech)

    def stream(
        self, sample_rate: int | None = None, endpoint_seconds: float = ENDPOINT_SECONDS
    ) -> Stream:
        """Return a new stream, which transcribes audio while it arrives.

        Args:
            sample_rate: that of the audio. Default: the model's.
            endpoint_seconds: an utterance ends after so long without a new token.
        """
        if not self._streaming:
            raise InputError(
                "this model needs whole utterances, and cannot stream. Use a U2 model that was "
                "trained for streaming, as the recipe an4/u2_streaming is."
            )
        rate = self.sample_rate if sample_rate is None else sample_rate
        return Stream(self._streaming, rate, endpoint_seconds)

    def decode_whole(
        self, features: Sequence[np.ndarray], languages: Sequence[str | None]
    ) -> list[str]:
        """The texts of utterances' extracted features, uncut, as `evaluate` scores them."""
        choice = self._language_choice
        known = [choice.of_row(language) if choice else None for language in languages]
        return [transcript.text for transcript in self._decoder(features, known, False)]

    def _decode(
        self, group: list[_Segment], languages: list[str | None], with_words: bool
    ) -> list[Transcript]:
        """A recording whose entry in `languages` is None gets that of its longest segment."""
        detects_once = self._language_choice and not self._language_choice.is_for_each_piece
        decoded: dict[int, Transcript] = {}
        while len(decoded) < len(group):
            waiting = [number for number in range(len(group)) if number not in decoded]
            ready = (
                _not_waiting_for_language(group, waiting, languages) if detects_once else waiting
            )
            transcripts = self._in_batches([group[n] for n in ready], languages, with_words)
            for number, transcript in zip(ready, transcripts, strict=True):
                decoded[number] = transcript
                recording = group[number].recording
                if detects_once and not languages[recording]:
                    languages[recording] = getattr(transcript, "language", None)
        return [decoded[number] for number in range(len(group))]

    def _in_batches(
        self, group: list[_Segment], languages: list[str | None], with_words: bool
    ) -> list[Transcript]:
        def decode(part: Sequence[_Segment]) -> list[Transcript]:
            features = [segment.features for segment in part]
            return self._decoder(features, [languages[s.recording] for s in part], with_words)

        decoded: dict[int, Transcript] = {}
        for numbers in ordered_batches([s.seconds for s in group], self._batch_seconds):
            parts = self._splitter.map(
                decode,
                [group[number] for number in numbers],
                seconds_of=lambda segment: segment.seconds,
                explain=self._explain_too_large,
            )
            decoded.update(zip(numbers, itertools.chain.from_iterable(parts), strict=True))
        return [decoded[number] for number in range(len(group))]

    def _explain_too_large(self, segment: _Segment) -> str:
        key = self._key_to_save_memory(segment.seconds) or "decode.segment_seconds"
        return (
            f"a single segment of {segment.name} ({segment.seconds:.1f} s from "
            f"{segment.start:.1f} s on). Lower {key}."
        )

    def _groups_of_segments(
        self, recordings: Sequence[Recording], channel: int | None, array_rate: int | None
    ) -> Iterator[list[_Segment]]:
        rate = self.sample_rate
        longest = self._settings.segment_seconds
        only_speech = self._settings.silence_guard
        group = []
        held_seconds = 0.0
        for number, recording in enumerate(recordings):
            name = name_of(recording)
            for cut in segments(recording, rate, longest, channel, array_rate, only_speech):
                if is_silent(cut.samples):
                    continue
                features = self.frontend.extract(cut.samples)
                seconds = len(cut.samples) / rate
                group.append(
                    _Segment(number, name, cut.start, seconds, features, cut.probabilities)
                )
                held_seconds += seconds
                if held_seconds >= _SORTED_BATCHES * self._batch_seconds:
                    yield group
                    group = []
                    held_seconds = 0.0
        yield group


def _not_waiting_for_language(
    group: list[_Segment], waiting: list[int], languages: list[str | None]
) -> list[int]:
    """The segments whose language is known, and the longest one of each other recording."""
    by_length = sorted(waiting, key=lambda number: group[number].seconds)
    longest = {group[number].recording: number for number in by_length}
    return [n for n in waiting if languages[group[n].recording] or longest[group[n].recording] == n]
