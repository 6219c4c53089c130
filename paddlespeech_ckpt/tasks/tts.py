"""Speech synthesis: scored by the mel-cepstral distortion from the recordings."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import model_validator

from ..audio.cepstral import mel_cepstral_distortion
from ..config.section import Section
from ..data.batching.batch import Batch
from ..data.utterance import Utterance
from ..schema import Recipe
from ..text.pronunciation import UnknownWords
from .base import Task
from .graph import MAIN_GRAPH, Graph, VoiceInterface
from .previews import alignment_picture, speech_preview
from .scores import Scores

JUDGE_METRIC = "cer"  # It ranks checkpoints: on a few sentences, it is steadier than WER.
_PREVIEW_ITERATIONS = 16  # of Griffin-Lim


class JudgeSettings(Section):
    recogniser: str | None = None
    """Whatever `load_model` takes. Validation then reports its `dev/wer` and `dev/cer`."""
    vocoder: str | None = None
    """A vocoder's bundle or run, for a voice that makes log mels. Default: Griffin-Lim."""
    quality: bool = False
    """Also report `dev/dnsmos`, a predicted quality from 1 to 5."""
    speaker_encoder: str | None = None
    """Resemblyzer's `pretrained.pt`. Validation then also reports `dev/likeness`."""

    @model_validator(mode="after")
    def _has_a_recogniser(self) -> "JudgeSettings":
        if (self.vocoder or self.quality or self.speaker_encoder) and not self.recogniser:
            raise ValueError("a judge needs a recogniser. Set judge.recogniser too")
        return self


class TtsTask(Task):
    """A subclass implements `generate`, `durations` and `speak`, beside what every task needs."""

    kind = "tts"
    Model = None
    extra_sections: ClassVar[Mapping[str, type[Section]]] = {"judge": JudgeSettings}
    metric = "dev/mcd"

    @classmethod
    def metric_for(cls, recipe: Recipe) -> str:
        is_judged = getattr(recipe.section("judge", Section), "recogniser", None)
        return f"dev/{JUDGE_METRIC}" if is_judged else cls.metric

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        try:
            symbols = self.tokens.symbols_of(utterance)
        except UnknownWords as error:
            return str(error)
        if not symbols:
            return utterance.reject_for_empty_text()
        return self.model_spec.length_rule(self.recipe, utterance, symbols, self._frames(utterance))

    def with_enough_frames(self, utterance: Utterance, features: np.ndarray) -> np.ndarray:
        """Give the features their trimmed silence back, if the text needs that length.

        Screening has seen the whole recording, and so has let it pass.
        """
        trimmed = self._frames(utterance) - len(features)
        if self.data.trim_silence and trimmed > 0:
            symbols = self.tokens.symbols_of(utterance)
            if self.model_spec.length_rule(self.recipe, utterance, symbols, len(features)):
                return self.assets.frontend.lengthen(features, trimmed)
        return features

    def generate(self, model: Any, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each utterance's log mel [frames, bins] from its text alone, and its recording's."""
        raise self.missing("generate")

    def durations(self, model: Any, batch: Batch) -> list[np.ndarray]:
        """For each utterance, how many frames of its recording each token takes."""
        raise self.missing("durations")

    def speak(self, *inputs: Any, **named: Any) -> Any:
        """One sentence's output, from the model and then the `inputs` of the `interface`.

        By default these are `tokens` [1, length] and `speaker`, `speed` and `pitch` [1], and the
        output is the log mel [1, frames, bins], as a vocoder takes it. An export traces this
        method, so it must not read a tensor's values.
        """
        raise self.missing("speak")

    @functools.cached_property
    def interface(self) -> VoiceInterface:
        return self.model_spec.voice(self.recipe, self.assets)

    def synthesize(
        self, model: Any, symbols: Sequence[str], speaker: int, speed: float, pitch: float
    ) -> np.ndarray:
        """One sentence's log mel [frames, bins], or its samples if the model makes them."""
        from .speaking import Speaking  # Screening and an ONNX export need no Paddle.

        inputs = self.interface.inputs(symbols, speaker, speed, pitch)
        return self.interface.result(Speaking(self.speak, model).run(inputs))

    def score(self, model: Any, batch: Batch) -> Scores:
        distortion = self.distortion(self.generate(model, batch))
        return self.loss(model, batch) | distortion

    def distortion(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Scores:
        """The score of generated log mels, each with that of its recording."""
        unit = self.data.mel().log_unit
        distortions = [unit * mel_cepstral_distortion(generated, real) for generated, real in pairs]
        return {"mcd": np.mean(distortions)}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        mel = self.data.mel()
        durations = self.durations(model, batch)
        for number, (generated, real) in enumerate(self.generate(model, batch)):
            utterance = batch["utterances"][number]
            if self.interface.makes_samples:
                speaker = int(batch["speakers"][number])
                samples = self.synthesize(model, self.tokens.symbols_of(utterance), speaker, 1, 1)
                generated = mel(samples)  # Each reading draws other noise.
            else:
                samples = mel.griffin_lim(generated, _PREVIEW_ITERATIONS)
            shown |= speech_preview(number, utterance, samples, generated, real, mel)
            frames = durations[number]
            symbols = [self.tokens.symbols[n] for n in batch["tokens"][number].tolist()]
            shown[f"alignment/{number}"] = alignment_picture(
                utterance.text, symbols[: len(frames)], frames, mel
            )
        return shown

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        from .speaking import Speaking

        return {MAIN_GRAPH: self.interface.graph(Speaking(self.speak, model))}

    def onnx_files(self) -> dict[str, bytes]:
        return self.interface.files()

    def _frames(self, utterance: Utterance) -> int:
        return self.assets.frontend.frames(round(utterance.seconds * self.data.sample_rate))
