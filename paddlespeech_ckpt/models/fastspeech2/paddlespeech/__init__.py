"""FastSpeech 2 as PaddleSpeech builds it, for the voices that it has trained."""
