"""PaddleSpeech's U2 Conformer, which serves whole utterances and streams."""
