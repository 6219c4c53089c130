"""Whisper in ONNX: its two graphs, and how sherpa-onnx and our own decoding run them."""
