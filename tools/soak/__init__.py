"""The soak test. `__main__` says what it checks."""
