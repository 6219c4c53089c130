"""The parts of the `transcribe` command."""
