"""NVIDIA's Parakeet models, which are the networks of `transducer/`, in transformers' layout."""
