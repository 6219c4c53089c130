"""Lets a recogniser hear each utterance, and examines its samples."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from ..audio.activity import FRAME_SECONDS, SPEECH
from ..audio.io import resample
from ..data.probe import read_screened
from ..data.shards.reading import fetch
from ..data.utterance import Utterance
from ..inference.recogniser import Piece, Recogniser
from ..segmenting.heard import Heard
from ..segmenting.progress_file import ProgressFile
from ..terminal import log, progress
from ..text.transcript import Word
from .comparison import Comparison

_GROUP_SECONDS = 300  # of audio in memory at once
_NEAR_PEAK = 0.999
_FULL_SCALE = 0.99  # Lossy coding ripples a flat top.
_FEWEST_CLIPPED = 20  # samples. A wave's highest crest alone may have several near the peak.

_SAMPLED_FOR_LANGUAGE = 40
_CLEAR_AGREEMENT = 0.6
_SHARE_OF_ONE_LANGUAGE = 0.9


@dataclass(frozen=True, slots=True)
class Hearing:
    """All that the audit needs to know of an utterance's audio."""

    text: str
    language: str | None  # in which it was heard, if that is known
    speech_seconds: float
    clipped: float  # the share of its samples
    digest: str  # of its samples


@dataclass(frozen=True)
class _Clip:
    samples: np.ndarray
    rate: int
    language: str | None
    digest: str
    key: str  # of all that decides what is heard in it


@dataclass(frozen=True)
class Listener:
    recogniser: Recogniser
    model_digest: str
    stored: ProgressFile  # What it holds is not heard again.
    read_timeout: float
    language: str | None = None  # of the rows that name none

    def hear_all(self, utterances: Sequence[Utterance]) -> list[Hearing]:
        """Return the hearing of each screened utterance."""
        hearings = []
        seconds = sum(utterance.seconds for utterance in utterances)
        with progress(f"Hearing {seconds / 60:.1f} minutes", seconds) as advance:
            for group in _groups(utterances):
                hearings += self._hear(group)
                advance(sum(utterance.seconds for utterance in group))
        return hearings

    def common_language(self, utterances: Sequence[Utterance]) -> str | None:
        """Detect the language of the rows that name none, if nearly all have the same.

        Left to detect each row's, a model takes some accents for other languages, and finds no
        fault with a row that is in another language than the rest.
        """
        unnamed = [utterance for utterance in utterances if not utterance.language]
        sample = unnamed[:: 1 + len(unnamed) // _SAMPLED_FOR_LANGUAGE]
        hearings = [hearing for group in _groups(sample) for hearing in self._hear(group)]
        votes = Counter(
            hearing.language
            for utterance, hearing in zip(sample, hearings, strict=True)
            if Comparison.of(utterance.text, hearing.text, hearing.language).agreement
            >= _CLEAR_AGREEMENT
        )
        for language, count in votes.items():
            if language and count >= _SHARE_OF_ONE_LANGUAGE * votes.total():
                log.info("The rows that name no language are heard as '%s'.", language)
                return language
        return None

    def _hear(self, group: Sequence[Utterance]) -> list[Hearing]:
        clips = list(map(self._clip, group, samples_of(group, self.read_timeout)))
        self._recognise({clip.key: clip for clip in clips if clip.key not in self.stored})
        return [_hearing_of(clip, self.stored[clip.key]) for clip in clips]

    def _clip(self, utterance: Utterance, samples: np.ndarray) -> _Clip:
        language = utterance.language or self.language
        digest = xxhash.xxh3_128_hexdigest(samples.tobytes())
        named = json.dumps(["audit", self.model_digest, digest, utterance.rate, language])
        key = xxhash.xxh3_128_hexdigest(named.encode())
        return _Clip(samples, utterance.rate, language, digest, key)

    def _recognise(self, clips: dict[str, _Clip]) -> None:
        rate = self.recogniser.sample_rate
        arrays = [resample(clip.samples, clip.rate, rate) for clip in clips.values()]
        languages = [clip.language for clip in clips.values()]
        pieces: list[list[Piece]] = [[] for _ in clips]
        for piece in self.recogniser.pieces(arrays, with_words=False, languages=languages):
            pieces[piece.recording].append(piece)
        self.stored.add(dict(zip(clips, map(_as_heard, pieces), strict=True)))


def samples_of(utterances: Sequence[Utterance], read_timeout: float) -> list[np.ndarray]:
    """Return the samples of each screened utterance, at the rate of its file."""
    pairs = zip(utterances, fetch(utterances, read_timeout), strict=True)
    return [read_screened(utterance, utterance.rate, content) for utterance, content in pairs]


def _as_heard(pieces: Sequence[Piece]) -> Heard:
    """Not every recogniser can time its words, so each piece's text is stored as one."""
    texts = [Word(piece.transcript.text, piece.start, piece.start) for piece in pieces]
    return replace(Heard.of_pieces(0, pieces), words=texts)


def _hearing_of(clip: _Clip, heard: Heard) -> Hearing:
    speech_frames = int((heard.probabilities >= SPEECH).sum())
    return Hearing(
        text=" ".join(word.word for word in heard.words if word.word),
        language=heard.language or clip.language,
        speech_seconds=round(speech_frames * FRAME_SECONDS, 2),
        clipped=clipped_share(clip.samples),
        digest=clip.digest,
    )


def clipped_share(samples: np.ndarray) -> float:
    """The share of the samples at the limit, which is lower if the level was lowered afterwards."""
    sizes = np.abs(samples)
    count = int((sizes >= min(_FULL_SCALE, _NEAR_PEAK * sizes.max())).sum())
    return round(count / len(samples), 4) if count >= _FEWEST_CLIPPED else 0.0


def _groups(utterances: Sequence[Utterance]) -> Iterator[list[Utterance]]:
    group = []
    seconds = 0.0
    for utterance in utterances:
        group.append(utterance)
        seconds += utterance.seconds
        if seconds >= _GROUP_SECONDS:
            yield group
            group = []
            seconds = 0.0
    if group:
        yield group
