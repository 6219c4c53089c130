"""Uses any loaded model as its users do."""

import numpy as np
import paddle

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.devices.device import input_for
from paddlespeech_ckpt.inference.recogniser import Recogniser
from paddlespeech_ckpt.inference.voice import Voice
from paddlespeech_ckpt.models.whisper.network import Whisper

from . import runs

AUDIO = runs.SAMPLE / "audio/test_000.ogg"


def use(model):
    """Numbers from the public use of a loaded model."""
    if isinstance(model, Recogniser) and isinstance(model.model, Whisper):
        model.transcribe(AUDIO)
        features = np.random.default_rng(0).normal(size=(1, 40, model.frontend.extract.bins))
        inputs = (input_for(model.model, x) for x in (features, [40], [[1, 2, 3]]))
        return model.model(*inputs).astype("float32").numpy()
    if isinstance(model, Recogniser):
        model.transcribe(AUDIO)
        samples = read_audio(AUDIO, model.frontend.data.sample_rate)
        features = model.frontend(model.frontend.extract(samples))
        logits, _ = model.model(*(input_for(model.model, [x]) for x in (features, len(features))))
        return paddle.nn.functional.log_softmax(logits.astype("float32")).numpy()
    if isinstance(model, Voice):
        # Rounding may move a boundary by a frame, so frames cannot be compared one by one.
        return model.mel(model.synthesize("one two", speed=0.3)).mean(0)
    return model(model.mel(read_audio(AUDIO, model.sample_rate)))
