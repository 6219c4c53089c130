"""Piper's voices: the released .onnx files, and the training checkpoints."""
