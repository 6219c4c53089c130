"""A trained voice, ready to use."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from ..assets import Assets
from ..data.frontends.mel import MelData
from ..errors import InputError, abridge, suggest
from ..terminal import log
from ..text.normal_form import normalise
from ..text.pronunciation import UnknownWords, is_punctuation
from ..tokenizers.phonemes import PhonemeTokenizer
from .vocoder import Vocoder

_PAUSE_SECONDS = 0.2
_SLOWEST = 0.25
_FASTEST = 4.0


class Voice:
    """For symbols, a speaker, a speed and a pitch, `speak` gives a log mel or `makes_samples`."""

    def __init__(
        self,
        model: Any,
        speak: Callable[[Sequence[str], int, float, float], np.ndarray],
        assets: Assets,
        data: MelData,
        makes_samples: bool,
    ) -> None:
        self.model = model
        self.mel = data.mel()
        self.sample_rate = self.mel.sample_rate
        self.tokenizer = cast(PhonemeTokenizer, assets.tokenizer)
        self.speakers = list(assets.speakers)
        self._speak = speak
        self._data = data
        self._makes_samples = makes_samples
        self._left_out: set[str] = set()  # the symbols that it has warned of

    def synthesize(
        self,
        text: str,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        vocoder: Vocoder | None = None,
    ) -> np.ndarray:
        """Return the speech for `text` as float32 samples at `sample_rate`.

        `speaker` is one of `speakers`, by default the first. `speed` and `pitch` are factors from
        0.25 to 4. Without a `vocoder`, Griffin-Lim makes the waveform.
        """
        return np.concatenate(list(self.stream(text, speaker, speed, pitch, vocoder)))

    def stream(
        self,
        text: str,
        speaker: str | None = None,
        speed: float = 1.0,
        pitch: float = 1.0,
        vocoder: Vocoder | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield what `synthesize` returns, one sentence at a time, each with the pause before it.

        A sentence is read only when its turn comes, so an error in a later one is raised then.
        """
        for name, factor in (("speed", speed), ("pitch", pitch)):
            if not _SLOWEST <= factor <= _FASTEST:
                raise InputError(f"{name} is a factor from {_SLOWEST} to {_FASTEST}, not {factor}.")
        speaker_id = 0
        if speaker is not None:
            name = normalise(speaker, self._data.unicode_form)
            if name not in self.speakers:
                raise InputError(
                    f"the voice has no speaker '{speaker}'. {suggest(speaker, self.speakers)}"
                )
            speaker_id = self.speakers.index(name)
        pause = np.zeros(round(_PAUSE_SECONDS / speed * self.sample_rate), np.float32)
        for number, symbols in enumerate(self.sentences(text)):
            samples = self.say(symbols, speaker_id, speed, pitch, vocoder)
            yield np.concatenate([pause, samples]) if number else samples

    def say(
        self,
        symbols: Sequence[str],
        speaker_id: int = 0,
        speed: float = 1.0,
        pitch: float = 1.0,
        vocoder: Vocoder | None = None,
    ) -> np.ndarray:
        """Return the samples of one sentence's `symbols`, as `speakers[speaker_id]` says them."""
        if not self._makes_samples:
            to_samples = self._check_vocoder(vocoder) if vocoder else self.mel.griffin_lim
            return to_samples(self._speak(symbols, speaker_id, speed, pitch))
        if vocoder:
            raise InputError("this voice makes its samples itself. Leave out the vocoder.")
        if pitch != 1:
            raise InputError("this voice has no control of its pitch. Leave out the pitch.")
        return self._speak(symbols, speaker_id, speed, pitch)

    def log_mel(self, symbols: Sequence[str], speaker_id: int = 0) -> np.ndarray:
        """Return one sentence's [frames, mel_bins], for a voice that needs a vocoder."""
        return self._speak(symbols, speaker_id, 1.0, 1.0)

    def read(self, text: str) -> list[list[str]]:
        """Return all that `sentences` yields."""
        return list(self.sentences(text))

    def sentences(self, text: str) -> Iterator[list[str]]:
        """Yield each sentence's symbols. Raises InputError if the voice cannot say the text."""
        is_empty = True
        try:
            for symbols in filter(None, map(self._known, self.tokenizer.sentences(text))):
                is_empty = False
                yield symbols
        except UnknownWords as error:
            raise InputError(f"{error}. Use other words, or train with a larger lexicon.") from None
        if is_empty:
            raise InputError("there is nothing to say. Give some text.")

    def _known(self, symbols: list[str]) -> list[str]:
        known = self.tokenizer.ids
        unknown = sorted(set(symbols) - known.keys() - self._left_out)
        unsupported = [repr(symbol) for symbol in unknown if not is_punctuation(symbol)]
        # A writer cannot foresee eSpeak NG's phonemes, so a rare one is left out, as in Piper.
        if unsupported and self.tokenizer.kind != "espeak":
            raise InputError(
                f"the voice was not trained on {abridge(unsupported, 10)}. Write the text with "
                f"what it knows: {abridge(self.tokenizer.spoken_symbols(), 100)}."
            )
        if unknown:
            self._left_out.update(unknown)
            log.warning(
                "the voice was not trained on %s, and leaves it out.",
                abridge([repr(symbol) for symbol in unknown]),
            )
        return [symbol for symbol in symbols if symbol in known]

    def _check_vocoder(self, vocoder: Vocoder) -> Vocoder:
        if not isinstance(vocoder, Vocoder):
            raise InputError("that model is not a vocoder. Name one of the task 'vocoder'.")
        ours = self.mel.data_keys()
        theirs = vocoder.mel.data_keys()
        differences = [
            f"data.{key} is {_shown(value)} and {_shown(theirs[key])}"
            for key, value in ours.items()
            if value != theirs.get(key, value)
        ]
        if differences:
            raise InputError(
                f"the voice and the vocoder use different features: {'; '.join(differences)}. "
                "Train a vocoder with the voice's settings, or use none."
            )
        return vocoder


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"
