"""sherpa-onnx, which makes its own features and prompt, hears in an export what we do."""

from pathlib import Path

import numpy as np
import pytest

from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from tests.support.speech import CLIPS
from tools.benchmarks.sherpa import in_sherpa_onnx


@pytest.mark.pretrained
def test_sherpa_onnx_gives_our_text_in_the_models_own_language(tmp_path):
    task, network = open_model(Path("openai/whisper-tiny"), "cpu", overrides=["model.language=en"])
    export_to_onnx(task, network, tmp_path)
    clip = np.pad(CLIPS[0], (0, 16000))
    (found,) = in_sherpa_onnx(tmp_path, [clip], language="zh", enable_token_timestamps=True)
    assert found.text.strip() == for_inference(task, network).transcribe(clip)
    assert len(found.timestamps) == len(found.tokens) > 0
