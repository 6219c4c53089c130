"""A copy of a run in object storage or on another disk, laid out like the run's own folder.

`lineage` tells which of the two copies is ahead, and `ownership` who may change the mirror.
`contents` reads and changes it. `restore` downloads at the start, `upload` sends one piece at a
time, and `background` drives that.
"""
