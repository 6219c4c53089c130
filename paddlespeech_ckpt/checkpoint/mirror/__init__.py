"""A copy of a run in object storage or on another disk, laid out like the run's own folder.

`lineage` tells which of the two copies is ahead, and `contents` reads and changes the mirror.
`restore` downloads at the start, `upload` sends one piece at a time, and `background` drives it.
"""

from .background import Mirror

__all__ = ["Mirror"]
