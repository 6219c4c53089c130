"""Finds the folder in which a listing's relative audio paths start."""

import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .rows import listed_path

_SUBFOLDERS = ("wavs", "wav", "clips", "audio")
_OMITTED_SUFFIXES = ("", ".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".sph")


def find_audio(
    listing: Path, names: Sequence[str], audio_dir: Path | None
) -> tuple[Path, str] | None:
    """Return the first usual folder that holds any of `names`, and the suffix that they omit.

    The whole listing gets one folder, so a missing file is never replaced by a namesake. With
    `audio_dir`, no other folder is tried.
    """
    here = listing.parent
    # Most tools start paths where their scripts run, which is often above the listing.
    folders = [here, *(here / name for name in _SUBFOLDERS), *listing.parents[1:3], Path.cwd()]
    if audio_dir:
        folders = [audio_dir.absolute()]
    for folder, suffix in itertools.product(filter(Path.is_dir, folders), _OMITTED_SUFFIXES):
        with suppress(UnicodeError):  # reading the row reports this, with its line
            paths = [listed_path(name, suffix) for name in names]
            relative = [path for path in paths if not path.startswith("/")]
            if any(os.path.isfile(os.path.join(folder, path)) for path in relative or paths):
                return folder, suffix
    return None
