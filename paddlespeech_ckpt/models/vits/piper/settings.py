"""The keys that VITS shares with Piper."""

from pydantic import NonNegativeFloat, PositiveFloat

from ....config.section import Section


class PiperKeys(Section):
    pretrained: str | None = None
    """A Piper voice to start from, which sets the sizes: an .onnx or .ckpt file, or a name."""
    revision: str | None = None
    """For a name such as `en_US-ljspeech-medium`, a commit of rhasspy/piper-voices."""
    noise_scale: NonNegativeFloat = 0.667
    """In synthesis, how much the sound varies. `pretrained` sets it."""
    duration_noise_scale: NonNegativeFloat = 0.8
    """How much the durations vary, which Piper calls `noise_w`. `pretrained` sets it."""
    length_scale: PositiveFloat = 1.0
    """A factor on the durations. `pretrained` sets it."""
