"""Speech recognition: scored by word and character errors."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ...config.section import Section
from ...data.batching.batch import Batch
from ...data.utterance import Utterance
from ...devices.onnx_session import Session
from ...models.ctc import sherpa
from ...models.ctc.settings import CtcData
from ...models.graph import Graph
from ...models.table import MODELS, settings_by_name
from ...text import scoring
from ...text.normal_form import normalise
from ...text.normaliser import normalise_text
from ...tokenizers.table import TOKENS
from ..base import Task
from ..scores import Scores, recognition_scores

if TYPE_CHECKING:
    from ...models.base import AsrModel, Decoder


class AsrTask(Task):
    """For a CTC network of your own, override `build_model`, and `Model` for its keys.

    The network maps `(features, lengths)` to `(logits [batch, frames, tokens], lengths)`. If it
    shortens the sequence, give `Model` a `subsampling` key or override `output_frames`.
    """

    Data = CtcData
    Model: ClassVar[type[Section] | Mapping[str, type[Section]]] = settings_by_name("asr")
    metric = "dev/wer"
    default_spec = dataclasses.replace(
        MODELS["deepspeech2"], settings=Section, model="ctc.model:CtcModel"
    )

    definition: "AsrModel"

    @functools.cached_property
    def decoder(self) -> "Decoder":
        return self.definition.build_decoder()

    def check(self) -> None:
        self.decoder  # noqa: B018 (Building it reads the word list and the language model.)

    def output_frames(self, frames: int) -> int:
        """How many frames the network makes of so many frames of features."""
        return math.ceil(frames / getattr(self.recipe.model, "subsampling", 1))

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        if speed is None or not utterance.text:
            return super().reject(utterance, speed)
        samples = round(utterance.seconds * (self.data.sample_rate / speed))
        frames = self.output_frames(self.assets.frontend.frames(samples))
        symbols = self.tokens.symbols_of(utterance)
        return self.model_spec.length_rule(self.recipe, utterance, symbols, frames)

    def score(self, model: Any, batch: Batch) -> Scores:
        losses, texts = self.definition.validate(model, batch)
        references = [utterance.text for utterance in batch["utterances"]]
        return {**losses, **scoring.error_rates(references, self._normalised(texts, batch))}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        _, texts = self.definition.validate(model, batch)
        return {
            f"transcripts/{number}": f"{text}  [reference: {utterance.text}]"
            for number, (utterance, text) in enumerate(zip(batch["utterances"], texts, strict=True))
        }

    def test(self, model: Any, batch: Batch) -> list[tuple[Utterance, str]]:
        """Each utterance with its text, decoded as the recipe says."""
        texts = [transcript.text for transcript in self.decoder(model, batch, with_times=False)]
        return list(zip(batch["utterances"], self._normalised(texts, batch), strict=True))

    def summarise(self, results: Sequence[Any]) -> dict[str, Any]:
        return recognition_scores((u, u.text, text) for batch in results for u, text in batch)

    def for_inference(self, model: Any) -> Any:
        from ...inference.paddle_recogniser import paddle_recogniser

        return paddle_recogniser(self.definition, model, self.decoder)

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        return self.definition.onnx_graphs(model)

    def onnx_files(self) -> dict[str, bytes]:
        return {TOKENS: sherpa.token_table(self.tokens.symbols)}

    def for_onnx(self, graphs: Mapping[str, Session]) -> Any:
        from ...inference.onnx_recogniser import onnx_recogniser

        return onnx_recogniser(self.recipe, self.assets, graphs)

    def _normalised(self, texts: Sequence[str], batch: Batch) -> list[str]:
        """Hypotheses in the form of the references, which screening has normalised."""
        # A pretrained model may write full-width forms.
        texts = [normalise(text, self.data.unicode_form) for text in texts]
        return [
            normalise_text(text, self.data.normalise, utterance.language or self.data.language)
            for text, utterance in zip(texts, batch["utterances"], strict=True)
        ]
