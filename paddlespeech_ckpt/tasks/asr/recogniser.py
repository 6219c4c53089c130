"""A trained recogniser, ready to use."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle

from ...audio.fbank import FRAME_SECONDS
from ...audio.segments import segments
from ...data.plan import ordered_batches
from ...data.probe import is_silent
from ...runtime.device import input_for
from ...text import scoring
from ...text.ctc_search import Hypothesis, Prefix, token_frames
from ..base import Batch
from ..examples import collate

if TYPE_CHECKING:
    from .task import AsrTask

AudioPath = str | os.PathLike[str]

_SORTED_BATCHES = 8  # how many batches of audio are held at once, to be sorted by length


@dataclass(frozen=True)
class Word:
    word: str
    start: float  # seconds
    end: float


@dataclass
class Transcript:
    text: str = ""
    words: list[Word] = field(default_factory=list)


@dataclass(frozen=True)
class _Piece:
    file: int
    start: float
    seconds: float
    features: np.ndarray


class Recogniser:
    def __init__(self, task: "AsrTask", model: paddle.nn.Layer) -> None:
        self.task = task
        self.model = model

    def transcribe(self, audio: AudioPath) -> str:
        """The text of one file, of any length and sample rate."""
        return self.transcribe_all([audio])[0].text

    def transcribe_all(self, files: Iterable[AudioPath]) -> list[Transcript]:
        """Each file's text and timed words. The files share batches."""
        paths = [os.fspath(file) for file in files]
        transcripts = [Transcript() for _ in paths]
        for pieces in self._groups_of_pieces(paths):
            heard: dict[int, tuple[Prefix, np.ndarray]] = {}
            for numbers in ordered_batches(
                [p.seconds for p in pieces], self.task.data.batch_seconds
            ):
                batch = self._upload(collate([{"features": pieces[n].features} for n in numbers]))
                heard.update(zip(numbers, self.decode(batch), strict=True))
            for number, piece in enumerate(pieces):
                transcript, (tokens, log_probabilities) = transcripts[piece.file], heard[number]
                transcript.text = f"{transcript.text} {self.task.tokens.decode(tokens)}".strip()
                transcript.words += self._timed_words(tokens, log_probabilities, piece)
        return transcripts

    def decode(self, batch: Batch) -> list[tuple[Prefix, np.ndarray]]:
        """Each utterance's tokens, and CTC's log probabilities [frames, tokens]."""
        with paddle.no_grad():
            logits, lengths, encoded = self.task.run(self.model, batch)
            padded = paddle.nn.functional.log_softmax(logits.astype("float32")).numpy()
            decoded = []
            for number, length in enumerate(lengths.tolist()):
                found = self.task.search(padded[number, :length])
                if self.task.recipe.decode.method == "rescore" and len(found) > 1:
                    found = [self._rescore(found, encoded[number : number + 1, :length])]
                decoded.append((found[0].tokens, padded[number, :length]))
        return decoded

    def _rescore(self, found: list[Hypothesis], encoded: paddle.Tensor) -> Hypothesis:
        labels = collate(
            [{"tokens": np.array(h.tokens, int), "frames": encoded.shape[1]} for h in found]
        )
        labels = self._upload(labels)
        copies = encoded.expand([len(found), -1, -1])
        costs = self.model.decoder(
            copies, labels["frames"], labels["tokens"], labels["tokens_lengths"]
        )
        share = self.task.recipe.decode.attention_weight
        scores = [
            (1 - share) * h.acoustic - share * cost + h.words
            for h, cost in zip(found, costs.tolist(), strict=True)
        ]
        return found[int(np.argmax(scores))]

    def _upload(self, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        return {name: input_for(self.model, array) for name, array in arrays.items()}

    def _groups_of_pieces(self, paths: list[str]) -> Iterator[list[_Piece]]:
        data, extract = self.task.data, self.task.extractor()
        group, held = [], 0.0
        for number, path in enumerate(paths):
            for start, samples in segments(
                path, data.sample_rate, self.task.recipe.decode.segment_seconds
            ):
                if is_silent(samples):
                    continue
                features = self.task.normalise(extract(samples))
                group.append(_Piece(number, start, len(samples) / data.sample_rate, features))
                if (held := held + group[-1].seconds) >= _SORTED_BATCHES * data.batch_seconds:
                    yield group
                    group, held = [], 0.0
        yield group

    def _timed_words(
        self, tokens: Prefix, log_probabilities: np.ndarray, piece: _Piece
    ) -> list[Word]:
        spellings = [self.task.tokens.spelling(token) for token in tokens]
        frames = token_frames(log_probabilities, tokens)
        of_letter = list(
            itertools.chain(*([f] * len(s) for f, s in zip(frames, spellings, strict=True)))
        )
        seconds = FRAME_SECONDS * len(piece.features) / len(log_probabilities)

        def time(frame: int) -> float:
            return round(piece.start + frame * seconds, 3)

        return [
            Word(match[0], time(of_letter[match.start()][0]), time(of_letter[match.end() - 1][1]))
            for match in scoring.WORD.finditer("".join(spellings))
        ]
