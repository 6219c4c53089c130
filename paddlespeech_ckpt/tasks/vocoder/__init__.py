"""From mel spectrograms to samples."""

from .task import VocoderTask

__all__ = ["VocoderTask"]
