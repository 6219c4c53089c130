"""PaddleSpeech's models, and the conversion of its YAML files."""
