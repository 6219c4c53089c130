"""Speech synthesis: scored by the mel-cepstral distortion from the recordings."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...audio.cepstral import mel_cepstral_distortion
from ...config.section import Section
from ...data.batching.batch import Batch, Example
from ...data.utterance import Utterance
from ...devices.onnx_session import Session
from ...inference.judge import METRIC, read_aloud
from ...inference.voice import Voice, WaveformVoice
from ...models.graph import MAIN_GRAPH, Graph
from ...models.spec import ModelSpec
from ...models.table import MODELS, settings_by_name
from ...schema import Recipe
from ...text.pronunciation import UnknownWords
from ..base import Task
from ..previews import alignment_picture, speech_preview
from ..scores import Scores
from .settings import JudgeSettings

if TYPE_CHECKING:
    from ...models.base import TtsModel

_PREVIEW_ITERATIONS = 16  # of Griffin-Lim


class TtsTask(Task):
    default_spec = MODELS["fastspeech2"]
    Data = default_spec.data
    Model: ClassVar[Mapping[str, type[Section]]] = settings_by_name("tts")
    metric = "dev/mcd"

    definition: "TtsModel"

    @classmethod
    def spec_for(cls, settings: Section) -> ModelSpec:
        spec = super().spec_for(settings)
        return dataclasses.replace(spec, sections={"judge": JudgeSettings, **spec.sections})

    @classmethod
    def metric_for(cls, recipe: Recipe) -> str:
        is_judged = getattr(recipe.section("judge", Section), "recogniser", None)
        return f"dev/{METRIC}" if is_judged else cls.metric

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        try:
            symbols = self.tokens.symbols_of(utterance)
        except UnknownWords as error:
            return str(error)
        if not symbols:
            return utterance.reject_for_empty_text()
        return self.model_spec.length_rule(self.recipe, utterance, symbols, self._frames(utterance))

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        if self.data.trim_silence and (trimmed := self._frames(utterance) - len(features)) > 0:
            # Screening saw the whole recording. If its text needs that length, it gets it back.
            symbols = self.tokens.symbols_of(utterance)
            if self.model_spec.length_rule(self.recipe, utterance, symbols, len(features)):
                features = self.assets.frontend.lengthen(features, trimmed)
        return super().example(utterance, features, rng)

    def score(self, model: Any, batch: Batch) -> Scores:
        pairs = self.definition.generate(model, batch)
        unit = self.data.mel().log_unit
        distortions = [unit * mel_cepstral_distortion(generated, real) for generated, real in pairs]
        return self.loss(model, batch) | {"mcd": np.mean(distortions)}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        mel, durations = self.data.mel(), self.definition.durations(model, batch)
        for number, (generated, real) in enumerate(self.definition.generate(model, batch)):
            utterance, frames = batch["utterances"][number], durations[number]
            if self.model_spec.voice.makes_samples:
                samples = read_aloud(self.for_inference(model), utterance)
                generated = mel(samples)  # Each reading draws other noise.
            else:
                samples = mel.griffin_lim(generated, _PREVIEW_ITERATIONS)
            shown |= speech_preview(
                number, samples, mel.sample_rate, generated, real, utterance, mel
            )
            symbols = [self.tokens.symbols[n] for n in batch["tokens"][number].tolist()]
            shown[f"alignment/{number}"] = alignment_picture(
                utterance.text, symbols[: len(frames)], frames, mel
            )
        return shown

    def for_inference(self, model: Any) -> Any:
        return self._voice(model, functools.partial(self.definition.synthesize, model))

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        return self.definition.onnx_graphs(model)

    def onnx_files(self) -> dict[str, bytes]:
        return self.model_spec.voice(self.recipe, self.assets).files()

    def for_onnx(self, graphs: Mapping[str, Session]) -> Any:
        graph, interface = graphs[MAIN_GRAPH], self.model_spec.voice(self.recipe, self.assets)

        def speak(symbols: Sequence[str], speaker: int, speed: float, pitch: float) -> np.ndarray:
            return interface.result(graph(interface.inputs(symbols, speaker, speed, pitch))[0])

        return self._voice(graph, speak)

    def _frames(self, utterance: Utterance) -> int:
        return self.assets.frontend.frames(round(utterance.seconds * self.data.sample_rate))

    def _voice(self, model: Any, speak: Callable[..., np.ndarray]) -> Voice:
        kind = WaveformVoice if self.model_spec.voice.makes_samples else Voice
        return kind(model, speak, self.assets, self.data)
