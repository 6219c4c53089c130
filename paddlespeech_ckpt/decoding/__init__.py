"""From a network's outputs to text: searches, language models and hotwords."""
