"""Tuning a voice that has no posterior encoder, as Piper's .onnx files have none."""
