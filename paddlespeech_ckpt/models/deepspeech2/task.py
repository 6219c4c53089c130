from paddle import nn

from ...data.frontends.filterbank import FbankData
from ..ctc.task import CtcTask
from .network import DeepSpeech2
from .settings import DeepSpeech2Settings


class DeepSpeech2Task(CtcTask):
    def build_model(self) -> nn.Layer:
        settings = self.recipe.section("model", DeepSpeech2Settings)
        mel_bins = self.recipe.section("data", FbankData).mel_bins
        return DeepSpeech2(settings, mel_bins, len(self.tokens))
