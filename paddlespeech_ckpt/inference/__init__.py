"""A trained model in use: how it is opened, and what `load_model` returns."""
