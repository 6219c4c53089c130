"""Piper's voices: the released .onnx files, and the training checkpoints."""

from .source import PIPER, PiperSource, is_piper_voice

__all__ = ["PIPER", "PiperSource", "is_piper_voice"]
