"""Audio files, features and augmentation, in NumPy."""
