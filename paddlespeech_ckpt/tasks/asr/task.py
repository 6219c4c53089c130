"""Recognition with CTC."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ...audio.fbank import Fbank
from ...config.section import Section
from ...data.utterance import Utterance
from ...models import build
from ...models.settings import ConformerSettings, DeepSpeech2Settings
from ...text.scoring import error_rates
from ...text.tokens import BLANK
from ..base import Batch, Scores, Task


class AsrTask(Task):
    """For a model of your own, override `build_model`, and `Model` for its keys.

    The model maps `(features, lengths)` to `(logits [batch, frames, tokens], lengths)`. If it
    shortens the sequence, give `Model` a `subsampling` key or override `output_frames`.
    """

    Model: ClassVar[type[Section] | Mapping[str, type[Section]]] = {
        "deepspeech2": DeepSpeech2Settings,
        "conformer": ConformerSettings,
    }
    metric = "dev/wer"

    def build_model(self) -> Any:
        return build(self.recipe.model, self.data.mel_bins, len(self.tokens))

    def output_frames(self, frames: int) -> int:
        return math.ceil(frames / getattr(self.recipe.model, "subsampling", 1))

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        if speed is None or not utterance.text:
            return super().reject(utterance, speed)
        rate, labels = self.data.sample_rate, utterance.text
        samples = round(utterance.seconds * (rate / speed))
        frames = self.output_frames(Fbank(rate, self.data.mel_bins).frames(samples))
        # CTC needs a blank between two equal labels.
        needed = len(labels) + sum(a == b for a, b in itertools.pairwise(labels))
        if frames < needed:
            return (
                f"too short for its text: {frames} frames after subsampling, and it needs {needed}"
            )
        return None

    def loss(self, model: Any, batch: Batch) -> Any:
        logits, lengths = model(batch["features"], batch["features_lengths"])
        return self._ctc(logits, lengths, batch)

    def score(self, model: Any, batch: Batch) -> Scores:
        logits, lengths = model(batch["features"], batch["features_lengths"])
        references = [utterance.text for utterance in batch["utterances"]]
        rates = error_rates(references, self.greedy(logits, lengths))
        return {"loss": self._ctc(logits, lengths, batch)} | rates

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        texts = self.greedy(*model(batch["features"], batch["features_lengths"]))
        return {
            f"transcripts/{number}": f"{text}  [reference: {utterance.text}]"
            for number, (utterance, text) in enumerate(zip(batch["utterances"], texts, strict=True))
        }

    def for_inference(self, model: Any) -> Any:
        from .recogniser import Recogniser

        return Recogniser(self, model)

    def greedy(self, logits: Any, lengths: Any) -> list[str]:
        paths = np.asarray(logits.argmax(-1))
        return [
            self.tokens.decode(token for token, _ in itertools.groupby(path[:n]) if token != BLANK)
            for path, n in zip(paths.tolist(), lengths.tolist(), strict=True)
        ]

    def _ctc(self, logits: Any, lengths: Any, batch: Batch) -> Any:
        from ...models.ctc import ctc_loss

        return ctc_loss(logits, lengths, batch["tokens"], batch["tokens_lengths"]).mean()
