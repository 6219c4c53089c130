"""What a recogniser has heard in a stretch of audio. All later steps need only this."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..audio.activity import FRAME_SECONDS
from ..inference.recogniser import Piece
from ..text.transcript import Word

_LEVELS = 255  # A probability is kept in one byte.


@dataclass(frozen=True)
class Heard:
    start: float  # in seconds from the start of the file, as the words' times are
    words: list[Word]
    levels: bytes  # the probability of speech in each `FRAME_SECONDS` from `start` on
    language: str | None = None  # if the model tells it

    @classmethod
    def of_pieces(cls, start: float, pieces: Iterable[Piece]) -> "Heard":
        """Collect the `pieces` of the stretch that begins at `start`. Between them is no speech."""
        words = []
        levels = b""
        language = None
        for piece in pieces:
            words += [word.shifted(piece.start) for word in piece.transcript.words]
            own = (piece.speech * _LEVELS).round().astype(np.uint8).tobytes()
            levels = _up_to(levels, piece.start - start) + own
            language = language or getattr(piece.transcript, "language", None)
        return cls(start, words, levels, language)

    @classmethod
    def joined(cls, parts: Sequence["Heard"], end: float) -> "Heard":
        """Return the whole recording, which consists of `parts` and ends at the second `end`."""
        stops = [*(part.start for part in parts[1:]), end + FRAME_SECONDS / 2]
        levels = (_up_to(p.levels, stop - p.start) for p, stop in zip(parts, stops, strict=True))
        languages = [part.language for part in parts if part.language]
        return cls(
            parts[0].start,
            [word for part in parts for word in part.words],
            b"".join(levels),
            max(languages, key=languages.count, default=None),
        )

    @property
    def probabilities(self) -> np.ndarray:
        return np.frombuffer(self.levels, np.uint8) / np.float32(_LEVELS)

    def to_json(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "language": self.language,
            "words": [[w.word, w.start, w.end, w.confidence] for w in self.words],
            "speech": base64.b64encode(self.levels).decode(),
        }

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> "Heard":
        words = [Word(*word) for word in row["words"]]
        return cls(row["start"], words, base64.b64decode(row["speech"]), row["language"])


def _up_to(levels: bytes, seconds: float) -> bytes:
    """Return `levels`, cut off or filled up with silence, so that they last `seconds`."""
    frames = max(0, round(seconds / FRAME_SECONDS))
    return levels[:frames].ljust(frames, b"\0")
