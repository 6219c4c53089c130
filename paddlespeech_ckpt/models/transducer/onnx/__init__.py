"""FastConformer in ONNX: its graphs, and how sherpa-onnx and our own decoding run them."""
