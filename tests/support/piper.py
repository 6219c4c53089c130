"""A tiny voice of Piper, and the programs that speak such voices.

tests/formats/piper holds a checkpoint that Lightning 2 wrote for piper-tts 1.8's model, with random
weights, three speakers and no discriminators, and what PyTorch made it say without noise.
"""

import json
import shutil

import numpy as np

from .processes import ROOT

SAMPLE = ROOT / "tests/formats/piper"
CHECKPOINT = SAMPLE / "voice.ckpt"
CY_SAYS_ONE_TWO = SAMPLE / "cy_says_one_two.npy"


def copy_sample(folder, **changes):
    """The checkpoint in `folder`, with other values in its JSON."""
    config = json.loads((SAMPLE / "config.json").read_bytes()) | changes
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder / shutil.copy(CHECKPOINT, folder)


def piper_says(path, text, **settings):
    """The samples of each sentence, from piper-tts."""
    import piper

    settings = piper.SynthesisConfig(normalize_audio=False, **settings)
    chunks = piper.PiperVoice.load(path).synthesize(text, settings)
    return [chunk.audio_float_array for chunk in chunks]


def assert_same_speech(actual, expected, tolerance=1e-4):
    assert np.std(expected) > 10 * tolerance
    np.testing.assert_allclose(actual, expected, atol=tolerance)
