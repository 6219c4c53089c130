"""Scores a voice by the errors of a recogniser that listens to it, and by any further ratings."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...assets import UNNAMED_SPEAKER
from ...audio.io import resample
from ...data.frontends.mel import MelData
from ...data.outages import wait_out
from ...data.probe import read_screened
from ...data.utterance import Utterance
from ...errors import InputError
from ...tasks.base import Task
from ...tasks.scores import Scores, recognition_scores
from ...terminal import log
from ...text import scoring
from ...text.normal_form import normalise
from ...text.normaliser import normalise_text
from ...text.spoken_forms import spoken_form
from ..recogniser import Recogniser
from ..usable import for_inference
from ..vocoder import Vocoder
from ..voice import Voice
from .quality import RATE

_MARGIN_SECONDS = 0.1  # of silence. Recognisers miss a word that begins on the first sample.
_warn_once = functools.cache(log.warning)

Rater = Callable[[Utterance, np.ndarray], float]  # of the voice's samples for it, at `RATE`


class Heard(NamedTuple):
    """One utterance's texts, all in their comparable form."""

    utterance: Utterance
    reference: str
    from_voice: str
    from_recording: str
    ratings: Mapping[str, float]  # of the voice


class Judge:
    """Utterances that have phones but no text are not judged.

    Args:
        recogniser_for: gives the recogniser for a language's code, or for None if it is unknown.
        vocoder: makes the samples of a voice that makes log mels. None stands for Griffin-Lim.
        data: the voice's `data` section.
        raters: each gives a further score, which is the mean of its ratings.
    """

    def __init__(
        self,
        recogniser_for: Callable[[str | None], Recogniser],
        vocoder: Vocoder | None,
        data: MelData,
        raters: Mapping[str, Rater],
    ) -> None:
        self._recogniser_for = recogniser_for
        self._vocoder = vocoder
        self._data = data
        self._raters = raters
        self._recordings: dict[tuple[str, str], str] = {}  # They are the same for all checkpoints.

    def voice_of(self, task: Task, model: Any) -> Voice:
        """The voice that `score` and `test` take, for a task's Paddle layer."""
        return for_inference(task, model)

    def score(self, voice: Voice, utterances: Sequence[Utterance]) -> Scores:
        """The voice's `wer`, `cer` and ratings, each as (total, count)."""
        judged = [u for u in utterances if u.text]
        if not judged:
            return dict.fromkeys(("wer", "cer", *self._raters), (0, 0))
        spoken, ratings = self._hear_voice(voice, judged)
        totals = {name: (sum(one[name] for one in ratings), len(judged)) for name in self._raters}
        return {**scoring.error_rates(self._references(voice, judged), spoken), **totals}

    def test(self, voice: Voice, utterances: Sequence[Utterance]) -> list[Heard]:
        """What the recogniser hears from the voice and from the recordings, for `summarise`."""
        judged = [u for u in utterances if u.text]
        references = self._references(voice, judged)
        spoken, ratings = self._hear_voice(voice, judged)
        recorded = self._hear_recordings(voice, judged)
        return list(map(Heard, judged, references, spoken, recorded, ratings))

    def summarise(self, results: Sequence[list[Heard]]) -> dict[str, Any]:
        """The voice's scores, and under "recordings" the recogniser's WER and CER on those."""
        rows = [row for batch in results for row in batch]
        if not rows:
            return {}
        spoken = recognition_scores((r.utterance, r.reference, r.from_voice) for r in rows)
        recorded = recognition_scores((r.utterance, r.reference, r.from_recording) for r in rows)
        means = {name: float(np.mean([r.ratings[name] for r in rows])) for name in self._raters}
        return spoken | means | {"recordings": {name: recorded[name] for name in ("wer", "cer")}}

    def _references(self, voice: Voice, utterances: list[Utterance]) -> list[str]:
        return [comparable(u.text, self._language(voice, u)) for u in utterances]

    def _hear_voice(
        self, voice: Voice, utterances: list[Utterance]
    ) -> tuple[list[str], list[dict[str, float]]]:
        """Return what the recogniser hears of each utterance, and each one's ratings."""
        clips = [read_aloud(voice, utterance, self._vocoder) for utterance in utterances]
        # A voice that is diverging gets a bad score. It must not end the run.
        clips = [np.nan_to_num(clip).clip(-1, 1) for clip in clips]
        pairs = zip(utterances, clips, strict=True)
        ratings = [self._rate(utterance, clip, voice.sample_rate) for utterance, clip in pairs]
        return self._hear(voice, utterances, clips), ratings

    def _rate(self, utterance: Utterance, clip: np.ndarray, sample_rate: int) -> dict[str, float]:
        if not self._raters:
            return {}
        samples = resample(clip, sample_rate, RATE)
        return {name: rater(utterance, samples) for name, rater in self._raters.items()}

    def _hear_recordings(self, voice: Voice, utterances: list[Utterance]) -> list[str]:
        new = [u for u in utterances if (u.source, u.id) not in self._recordings]
        clips = [recording_of(u, voice.sample_rate, self._data) for u in new]
        for u, text in zip(new, self._hear(voice, new, clips), strict=True):
            self._recordings[u.source, u.id] = text
        return [self._recordings[u.source, u.id] for u in utterances]

    def _hear(
        self, voice: Voice, utterances: list[Utterance], clips: list[np.ndarray]
    ) -> list[str]:
        rate = voice.sample_rate
        texts = {}
        clips = [np.pad(clip.clip(-1, 1), round(_MARGIN_SECONDS * rate)) for clip in clips]
        languages = [self._language(voice, utterance) for utterance in utterances]
        for language in dict.fromkeys(languages):
            numbers = [n for n, own in enumerate(languages) if own == language]
            transcripts = self._recogniser_for(language).transcribe_all(
                [clips[n] for n in numbers], sample_rate=rate, with_words=False
            )
            for number, transcript in zip(numbers, transcripts, strict=True):
                texts[number] = comparable(transcript.text, language)
        return [texts[number] for number in range(len(clips))]

    def _language(self, voice: Voice, utterance: Utterance) -> str | None:
        return utterance.language or voice.tokenizer.spoken_language()


def recording_of(utterance: Utterance, rate: int, data: MelData) -> np.ndarray:
    return wait_out(functools.partial(read_screened, utterance, rate), data.read_timeout.seconds)


def read_aloud(voice: Voice, utterance: Utterance, vocoder: Vocoder | None = None) -> np.ndarray:
    """The voice's samples for an utterance. An unknown speaker is replaced by the first."""
    symbols = voice.tokenizer.symbols_of(utterance)
    return voice.say(symbols, speaker_of(voice, utterance), vocoder=vocoder)


def speaker_of(voice: Voice, utterance: Utterance) -> int:
    speaker = utterance.speaker or UNNAMED_SPEAKER
    return voice.speakers.index(speaker) if speaker in voice.speakers else 0


def comparable(text: str, language: str | None) -> str:
    """Return `text` without what cannot be heard: case, punctuation, tags, and figures."""
    text = normalise_text(normalise(text), ["tags"])
    try:
        text = spoken_form(text, language)
    except InputError as error:
        cure = error if language else "Set data.language to a code such as en."
        _warn_once(f"the judge compares numbers as they are written, so 2 is not 'two'. {cure}")
    # Russian is written with or without the dots on this letter.
    return normalise_text(text, ["lower", "punctuation"], language).replace("\u0451", "\u0435")
