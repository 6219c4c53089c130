"""Our speech detector's network and weights, against its makers' ONNX model."""

from importlib import metadata, resources

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from paddlespeech_ckpt.audio import silero
from paddlespeech_ckpt.audio.silero.network import CONTEXT, FRAME, RATE, Silero
from tests.support.speech import CLIPS, tune, with_pauses

pytestmark = pytest.mark.pretrained


def theirs(name):
    return metadata.distribution("silero-vad").locate_file(f"silero_vad/data/{name}")


def test_the_weights_are_those_of_the_wheel():
    name = "silero_vad_16k.safetensors"
    assert (resources.files(silero) / name).read_bytes() == theirs(name).read_bytes()


def test_the_probabilities_are_those_of_the_onnx_model():
    import onnxruntime

    samples = np.concatenate([with_pauses(CLIPS[:3]), tune(3)])
    frames = sliding_window_view(samples, CONTEXT + FRAME)[::FRAME]
    session = onnxruntime.InferenceSession(str(theirs("silero_vad.onnx")))
    state = np.zeros((2, 1, 128), np.float32)
    expected = []
    for frame in frames:
        inputs = {"input": frame[None].copy(), "state": state, "sr": np.array(RATE)}
        probability, state = session.run(None, inputs)
        expected.append(probability.item())
    network = Silero()
    ours = np.concatenate([network(part) for part in np.array_split(frames, 3)])
    assert np.ptp(expected) > 0.9
    np.testing.assert_allclose(ours, expected, atol=1e-4)
