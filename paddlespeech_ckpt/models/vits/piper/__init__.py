"""What connects VITS to Piper: its pretrained voices, its phonemes, and its form of ONNX."""
