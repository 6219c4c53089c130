"""Vocoding: scored by how well the generated samples give back their log mel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.batching.batch import Batch
from ..data.utterance import Utterance
from .base import Task
from .graph import MAIN_GRAPH, Graph
from .previews import speech_preview
from .scores import Scores


class VocoderTask(Task):
    """Its networks map log mel [batch, frames, bins] to samples [batch, frames * hop_length]."""

    kind = "vocoder"
    Model = None
    metric = "dev/mel_distance"
    needs_text = False

    def batched_seconds(self, utterance: Utterance) -> float:
        return self.data.crop_seconds

    def score(self, model: Any, batch: Batch) -> Scores:
        return self.mel_distance(_resynthesize(model, batch))

    def mel_distance(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Scores:
        """The score of generated samples, each with the log mel that they were made from."""
        mel = self.data.mel()
        gaps = [np.abs(mel(samples)[: len(real)] - real) for samples, real in pairs]
        return {"mel_distance": (sum(gap.sum() for gap in gaps), sum(gap.size for gap in gaps))}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        mel = self.data.mel()
        for number, (samples, real) in enumerate(_resynthesize(model, batch)):
            utterance = batch["utterances"][number]
            shown |= speech_preview(number, utterance, samples, mel(samples), real, mel)
        return shown

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        return {MAIN_GRAPH: Graph(model, self.export_inputs, ["samples"])}


def _resynthesize(model: Any, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each utterance's generated samples and its real log mel, made without the padding."""
    lengths = batch["mel_lengths"].tolist()
    mels = [batch["mel"][number : number + 1, :length] for number, length in enumerate(lengths)]
    return [(model(mel)[0].numpy(), mel[0].numpy()) for mel in mels]
