"""Speech recognition."""

from .task import AsrTask

__all__ = ["AsrTask"]
