"""Vocoding: scored by how well the generated samples give back their log mel."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ...config.section import Section
from ...data.batching.batch import Batch
from ...data.utterance import Utterance
from ...devices.onnx_session import Session
from ...inference.vocoder import Vocoder
from ...models.graph import MAIN_GRAPH, Graph
from ...models.table import MODELS, settings_by_name
from ..base import Task
from ..previews import speech_preview
from ..scores import Scores


class VocoderTask(Task):
    """Its networks map log mel [batch, frames, bins] to samples [batch, frames * hop_length]."""

    default_spec = MODELS["vocos"]
    Data = default_spec.data
    Model: ClassVar[Mapping[str, type[Section]]] = settings_by_name("vocoder")
    metric = "dev/mel_distance"

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        return None  # A vocoder needs no text.

    def batched_seconds(self, utterance: Utterance) -> float:
        return self.data.crop_seconds

    def score(self, model: Any, batch: Batch) -> Scores:
        mel = self.data.mel()
        pairs = _resynthesize(model, batch)
        gaps = [np.abs(mel(samples)[: len(real)] - real) for samples, real in pairs]
        return {"mel_distance": (sum(gap.sum() for gap in gaps), sum(gap.size for gap in gaps))}

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        mel = self.data.mel()
        for number, (samples, real) in enumerate(_resynthesize(model, batch)):
            shown |= speech_preview(
                *(number, samples, mel.sample_rate, mel(samples), real),
                utterance=batch["utterances"][number],
                mel=mel,
            )
        return shown

    def for_inference(self, model: Any) -> Any:
        import paddle

        from ...devices.device import input_for

        @paddle.no_grad()
        def generate(log_mel: np.ndarray) -> np.ndarray:
            return model(input_for(model, log_mel)).astype("float32").numpy()

        return Vocoder(self.data.mel(), model, generate)

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        return {MAIN_GRAPH: Graph(model, self.export_inputs, ["samples"])}

    def for_onnx(self, graphs: Mapping[str, Session]) -> Any:
        graph = graphs[MAIN_GRAPH]

        def generate(log_mel: np.ndarray) -> np.ndarray:
            return graph({"log_mel": log_mel.astype(np.float32)})[0]

        return Vocoder(self.data.mel(), graph, generate)


def _resynthesize(model: Any, batch: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each utterance's generated samples and its real log mel, made without the padding."""
    lengths = batch["mel_lengths"].tolist()
    mels = [batch["mel"][number : number + 1, :length] for number, length in enumerate(lengths)]
    return [(model(mel)[0].numpy(), mel[0].numpy()) for mel in mels]
