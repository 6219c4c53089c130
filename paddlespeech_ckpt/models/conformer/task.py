"""Joint CTC and attention training, and rescoring with the attention decoder."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from paddle import nn

from ...data.batching.batch import Batch, collate
from ...data.frontends.filterbank import FbankData
from ...decoding.ctc_search import Hypothesis
from ...decoding.settings import DecodeSettings
from ...devices.device import input_for
from ...tasks.base import Losses
from ...tokenizers.table import TOKENS
from ..ctc.task import CtcTask, Outputs
from .network import Conformer
from .settings import ConformerSettings, JointSettings


class JointTask(CtcTask):
    """For a network with a CTC `output`, and a `decoder` that gives each text a cost."""

    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {
        **CtcTask.named_rows,
        "decoder.embedding.weight": (TOKENS, 0),
        "decoder.output.weight": (TOKENS, 1),
        "decoder.output.bias": (TOKENS, 0),
    }

    @property
    def _settings(self) -> JointSettings:
        return self.recipe.section("model", JointSettings)

    def losses_of(self, network: nn.Layer, batch: Batch, outputs: Outputs) -> Losses:
        ctc = self.mean_ctc_loss(batch, outputs.logits, outputs.lengths)
        labels = batch["tokens"], batch["tokens_lengths"]
        smoothing = self._settings.label_smoothing
        ctc_weight = self._settings.ctc_weight
        attention = network.decoder(outputs.encoded, outputs.lengths, *labels, smoothing).mean()
        joint = ctc_weight * ctc + (1 - ctc_weight) * attention
        return {"loss": joint, "ctc": ctc, "attention": attention}

    def choose(
        self, network: nn.Layer, hypotheses: list[Hypothesis], outputs: Outputs, number: int
    ) -> Hypothesis:
        decode = self.recipe.section("decode", DecodeSettings)
        if decode.method != "rescore" or len(hypotheses) == 1:
            return hypotheses[0]
        assert outputs.encoded is not None
        frames = int(outputs.lengths[number])
        rows = collate([{"tokens": np.array(h.tokens, int), "frames": frames} for h in hypotheses])
        rows = {name: input_for(network, array) for name, array in rows.items()}
        audio = outputs.encoded[number : number + 1, :frames].expand([len(hypotheses), -1, -1])
        costs = network.decoder(audio, rows["frames"], rows["tokens"], rows["tokens_lengths"])
        weight = decode.attention_weight
        scores = [
            (1 - weight) * hypothesis.acoustic - weight * cost + hypothesis.words
            for hypothesis, cost in zip(hypotheses, costs.tolist(), strict=True)
        ]
        return hypotheses[int(np.argmax(scores))]


class ConformerTask(JointTask):
    @property
    def _settings(self) -> ConformerSettings:
        return self.recipe.section("model", ConformerSettings)

    def build_model(self) -> nn.Layer:
        mel_bins = self.recipe.section("data", FbankData).mel_bins
        return Conformer(self._settings, mel_bins, len(self.tokens))

    def forward(self, network: nn.Layer, batch: Batch) -> Outputs:
        encoded, lengths, middle = network.encode(batch["features"], batch["features_lengths"])
        return Outputs(network.output(encoded), lengths, encoded, middle)

    def losses_of(self, network: nn.Layer, batch: Batch, outputs: Outputs) -> Losses:
        losses = super().losses_of(network, batch, outputs)
        if outputs.middle_logits is None:
            return losses
        middle = self.mean_ctc_loss(batch, outputs.middle_logits, outputs.lengths)
        share = self._settings.ctc_weight * self._settings.intermediate_ctc
        total = losses["loss"] + share * (middle - losses["ctc"])
        return losses | {"loss": total, "intermediate_ctc": middle}
