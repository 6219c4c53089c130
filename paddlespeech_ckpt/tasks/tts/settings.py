"""The keys that every voice has, whatever its model is."""

from pydantic import model_validator

from ...config.section import Section

JUDGE_METRIC = "cer"  # It ranks checkpoints: on a few sentences, it is steadier than WER.


class JudgeSettings(Section):
    recogniser: str | None = None
    """Whatever `load_model` takes. Validation then reports its `dev/wer` and `dev/cer`."""
    vocoder: str | None = None
    """A vocoder's bundle or run, for a voice that makes log mels. Default: Griffin-Lim."""

    @model_validator(mode="after")
    def _has_a_recogniser(self) -> "JudgeSettings":
        if self.vocoder and not self.recogniser:
            raise ValueError("a vocoder serves only the recogniser. Set judge.recogniser too")
        return self
