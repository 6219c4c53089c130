"""Pretrained models from Hugging Face's hub, from a folder in its layout, or from PaddleSpeech."""
