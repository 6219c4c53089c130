"""The built-in models, by `model.name`. The first of each task is that task's default."""

import dataclasses

from ..config.section import Section
from ..data.frontends.filterbank import FbankData, FbankFrontend
from ..data.frontends.mel import (
    MelFrontend,
    NormalisingVocoderFrontend,
    VocoderData,
    VocoderFrontend,
)
from ..decoding.settings import DecodeSettings, RescoringDecodeSettings
from ..tasks.asr import CtcData
from ..tasks.spec import ModelSpec
from ..tokenizers.phonemes import PhonemeTokenizer
from ..tokenizers.subwords import LearnedTokenizer
from ..tokenizers.table import NoTokenizer, Tokenizer
from .conformer.settings import ConformerSettings
from .ctc.settings import ctc_length_rule
from .deepspeech2.settings import DeepSpeech2Settings
from .fastspeech2.paddlespeech.conversion import FASTSPEECH2_FORMAT
from .fastspeech2.settings import FastSpeech2Data, FastSpeech2Settings, duration_length_rule
from .gan.settings import GanSettings
from .hifigan.conversion import HIFIGAN_FORMAT
from .hifigan.settings import HifiGanSettings
from .parakeet.settings import ParakeetData, ParakeetFrontend, ParakeetSettings, length_rule_of
from .parakeet.tokenizer import FORMAT as PARAKEET_FORMAT
from .parakeet.tokenizer import ParakeetTokenizer
from .transducer.frontend import NemoFrontend
from .transducer.settings import (
    SECONDS_PER_LABEL,
    TransducerData,
    TransducerSettings,
    transducer_length_rule,
)
from .u2.paddlespeech import U2_FORMAT
from .u2.settings import U2Data, U2DecodeSettings, U2Settings, u2_length_rule
from .u2.tokenizer import U2Tokenizer
from .vits.frontend import VitsFrontend
from .vits.piper.conversion import PIPER_FORMAT
from .vits.piper.interface import PiperInterface
from .vits.piper.tokenizer import PiperTokenizer
from .vits.settings import VitsData, VitsSettings, vits_length_rule
from .vocos.settings import VocosSettings
from .wav2vec2.architecture import FORMAT as WAV2VEC2_FORMAT
from .wav2vec2.frontend import WaveformFrontend
from .wav2vec2.settings import Wav2Vec2Data, Wav2Vec2Settings
from .wav2vec2.tokenizer import Wav2Vec2Tokenizer
from .whisper.frontend import WhisperFrontend
from .whisper.settings import (
    WHISPER_FORMAT,
    WhisperData,
    WhisperDecodeSettings,
    WhisperSettings,
    whisper_length_rule,
)
from .whisper.tokenizer import WhisperTokenizer

MODELS = {
    "deepspeech2": ModelSpec(
        task="asr",
        settings=DeepSpeech2Settings,
        data=CtcData,
        frontend=FbankFrontend,
        tokenizer=LearnedTokenizer,
        task_class="deepspeech2.task:DeepSpeech2Task",
        length_rule=ctc_length_rule,
        sections={"decode": DecodeSettings},
        small_config="asr/deepspeech2_small",
    ),
    "conformer": ModelSpec(
        task="asr",
        settings=ConformerSettings,
        data=CtcData,
        frontend=FbankFrontend,
        tokenizer=LearnedTokenizer,
        task_class="conformer.task:ConformerTask",
        length_rule=ctc_length_rule,
        sections={"decode": RescoringDecodeSettings},
        small_config="asr/conformer_small",
    ),
    "u2": ModelSpec(
        task="asr",
        settings=U2Settings,
        data=U2Data,
        frontend=FbankFrontend,
        tokenizer=U2Tokenizer,
        task_class="u2.task:U2Task",
        length_rule=u2_length_rule,
        sections={"decode": U2DecodeSettings},
        pretrained=U2_FORMAT,
        small_config="asr/u2_small",
    ),
    "wav2vec2": ModelSpec(
        task="asr",
        settings=Wav2Vec2Settings,
        data=Wav2Vec2Data,
        frontend=WaveformFrontend,
        tokenizer=Wav2Vec2Tokenizer,
        task_class="wav2vec2.task:Wav2Vec2Task",
        length_rule=ctc_length_rule,
        sections={"decode": DecodeSettings},
        pretrained=WAV2VEC2_FORMAT,
        small_config="asr/wav2vec2",
        write_sample="wav2vec2.sample:write_sample",
    ),
    "whisper": ModelSpec(
        task="asr",
        settings=WhisperSettings,
        data=WhisperData,
        frontend=WhisperFrontend,
        tokenizer=WhisperTokenizer,
        task_class="whisper.task:WhisperTask",
        length_rule=whisper_length_rule,
        sections={"decode": WhisperDecodeSettings},
        pretrained=WHISPER_FORMAT,
        small_config="asr/whisper",
        write_sample="whisper.sample:write_sample",
    ),
    "transducer": ModelSpec(
        task="asr",
        settings=TransducerSettings,
        data=TransducerData,
        frontend=NemoFrontend,
        tokenizer=LearnedTokenizer,
        task_class="transducer.task:choose_task",
        length_rule=transducer_length_rule,
        seconds_per_label=SECONDS_PER_LABEL,
        sections={"decode": DecodeSettings},
        small_config="asr/transducer_small",
    ),
    "parakeet": ModelSpec(
        task="asr",
        settings=ParakeetSettings,
        data=ParakeetData,
        frontend=ParakeetFrontend,
        tokenizer=ParakeetTokenizer,
        task_class="parakeet.task:choose_task",
        length_rule_of=length_rule_of,
        seconds_per_label=SECONDS_PER_LABEL,
        sections={"decode": DecodeSettings},
        pretrained=PARAKEET_FORMAT,
        small_config="asr/parakeet",
        write_sample="parakeet.sample:write_sample",
    ),
    "fastspeech2": ModelSpec(
        task="tts",
        settings=FastSpeech2Settings,
        data=FastSpeech2Data,
        frontend=MelFrontend,
        tokenizer=PhonemeTokenizer,
        task_class="fastspeech2.task:FastSpeech2Task",
        length_rule=duration_length_rule,
        has_speakers=True,
        pretrained=FASTSPEECH2_FORMAT,
        small_config="tts/fastspeech2_small",
    ),
    "vits": ModelSpec(
        task="tts",
        settings=VitsSettings,
        data=VitsData,
        frontend=VitsFrontend,
        tokenizer=PiperTokenizer,
        task_class="vits.tuning.task:choose_task",
        length_rule=vits_length_rule,
        sections={"gan": GanSettings},
        has_speakers=True,
        voice=PiperInterface,
        pretrained=PIPER_FORMAT,
        small_config="tts/vits_small",
    ),
    "vocos": ModelSpec(
        task="vocoder",
        settings=VocosSettings,
        data=VocoderData,
        frontend=VocoderFrontend,
        tokenizer=NoTokenizer,
        task_class="vocos.task:VocosTask",
        sections={"gan": GanSettings},
        small_config="vocoder/vocos_small",
    ),
    "hifigan": ModelSpec(
        task="vocoder",
        settings=HifiGanSettings,
        data=VocoderData,
        frontend=NormalisingVocoderFrontend,
        tokenizer=NoTokenizer,
        task_class="hifigan.task:HifiGanTask",
        sections={"gan": GanSettings},
        pretrained=HIFIGAN_FORMAT,
        small_config="vocoder/hifigan_small",
    ),
}

# The row of a user's task whose `Model` is none of those above, by the task's `kind`.
OWN_MODELS = {
    "": ModelSpec("", Section, FbankData, FbankFrontend, Tokenizer),
    "asr": dataclasses.replace(
        MODELS["deepspeech2"], settings=Section, task_class="ctc.task:CtcTask"
    ),
    "tts": MODELS["fastspeech2"],
    "vocoder": MODELS["vocos"],
}


def settings_by_name(task: str) -> dict[str, type[Section]]:
    """The choices for a task's `model:` section."""
    return {name: spec.settings for name, spec in MODELS.items() if spec.task == task}
