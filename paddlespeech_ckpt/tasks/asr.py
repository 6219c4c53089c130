"""Speech recognition: scored by word and character errors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..data.batching.batch import Batch
from ..data.frontends.filterbank import FbankData
from ..data.utterance import Utterance
from ..errors import InputError
from ..text import scoring
from ..text.languages import LanguageRule
from ..text.normal_form import normalise
from ..text.normaliser import normalise_text
from ..text.transcript import Transcript
from ..tokenizers.subwords import TokenKeys
from .base import Losses, Task, named_losses
from .graph import Graph
from .scores import Scores, recognition_scores
from .spec import LengthRule


class CtcData(TokenKeys, FbankData):
    """The `data:` keys of a recogniser that hears filterbanks and learns its own tokens."""


class AsrTask(Task):
    """For a CTC network of your own, override `build_model`, and `Model` for its keys.

    The network maps `(features, lengths)` to `(logits [batch, frames, tokens], lengths)`. If it
    shortens the sequence, give `Model` a `subsampling` key or override `output_frames`.

    For any other recogniser, such as a transducer, override `loss` and `decode` too.
    """

    kind = "asr"
    Data = CtcData
    Model = None
    metric = "dev/wer"
    language_choice: LanguageRule | None = None

    @classmethod
    def has_own_decode(cls) -> bool:
        return cls.decode is not AsrTask.decode

    def decode(self, model: Any, batch: Batch) -> list[str]:
        """Each utterance's text. In `transcribe`, the batch has only features and their lengths."""
        return [transcript.text for transcript in self.recognise(model, batch, with_times=False)]

    def recognise(self, model: Any, batch: Batch, with_times: bool) -> list[Transcript]:
        """What stands behind the default `decode`. Unlike that method, it can time the words."""
        raise self.missing("decode")

    def transcripts(self, model: Any, batch: Batch, with_times: bool) -> list[Transcript]:
        """What `transcribe` gives for a batch."""
        if self.has_own_decode():
            return [Transcript(text) for text in self._checked_texts(model, batch)]
        return self.recognise(model, batch, with_times=with_times)

    def validate(self, model: Any, batch: Batch) -> tuple[Losses, list[str]]:
        """A dev batch's losses and texts. A subclass may have a quicker way to both."""
        return named_losses(self.loss(model, batch)), self._checked_texts(model, batch)

    def output_frames(self, frames: int) -> int:
        """How many frames the network makes of so many frames of features."""
        return math.ceil(frames / getattr(self.recipe.model, "subsampling", 1))

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        if speed is None or not utterance.text:
            return super().reject(utterance, speed)
        samples = round(utterance.seconds * (self.data.sample_rate / speed))
        frames = self.output_frames(self.assets.frontend.frames(samples))
        symbols = self.tokens.symbols_of(utterance)
        return self._length_rule(self.recipe, utterance, symbols, frames)

    @functools.cached_property
    def _length_rule(self) -> LengthRule:
        spec = self.model_spec
        return spec.length_rule_of(self.assets) if spec.length_rule_of else spec.length_rule

    def batched_seconds(self, utterance: Utterance) -> float:
        per_label = self.model_spec.seconds_per_label
        labels = len(self.tokens.symbols_of(utterance)) if per_label else 0
        return max(utterance.seconds, labels * per_label)

    def score(self, model: Any, batch: Batch) -> Scores:
        losses, texts = self._losses_and_texts(model, batch)
        utterances = batch["utterances"]
        references = [utterance.text for utterance in utterances]
        return {**losses, **scoring.error_rates(references, self.as_references(texts, utterances))}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        _, texts = self._losses_and_texts(model, batch)
        return {
            f"transcripts/{number}": f"{text}  [reference: {utterance.text}]"
            for number, (utterance, text) in enumerate(zip(batch["utterances"], texts, strict=True))
        }

    def test(self, model: Any, batch: Batch) -> list[tuple[Utterance, str]]:
        """Each utterance with its text, decoded as the recipe says."""
        texts = self.as_references(self._checked_texts(model, batch), batch["utterances"])
        return list(zip(batch["utterances"], texts, strict=True))

    def summarise(self, results: Sequence[Any]) -> dict[str, Any]:
        return recognition_scores((u, u.text, text) for batch in results for u, text in batch)

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        raise InputError(
            "this model has no form for ONNX. The built-in recognisers, voices and vocoders "
            "have one."
        )

    def _losses_and_texts(self, model: Any, batch: Batch) -> tuple[Losses, list[str]]:
        if self.has_own_decode():  # The quicker way of a built-in model would pass it by.
            return AsrTask.validate(self, model, batch)
        return self.validate(model, batch)

    def _checked_texts(self, model: Any, batch: Batch) -> list[str]:
        texts = self.decode(model, batch)
        count = len(batch.get("utterances") or batch["features"])
        is_list = isinstance(texts, list | tuple)
        if not (is_list and len(texts) == count and all(isinstance(text, str) for text in texts)):
            raise InputError(
                f"decode() of {self.recipe.task} returned {texts!r:.80} for {count} utterance(s). "
                "Return a list with one string for each; self.tokens.decode(ids) makes one."
            )
        return list(texts)

    def as_references(self, texts: Sequence[str], utterances: Sequence[Utterance]) -> list[str]:
        """Hypotheses in the form of the references, which screening has normalised."""
        # A pretrained model may write full-width forms.
        texts = [normalise(text, self.data.unicode_form) for text in texts]
        return [
            normalise_text(text, self.data.normalise, utterance.language or self.data.language)
            for text, utterance in zip(texts, utterances, strict=True)
        ]
