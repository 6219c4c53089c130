"""Speech synthesis."""

from .task import TtsTask

__all__ = ["TtsTask"]
