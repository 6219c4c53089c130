"""Frozen weights, which a run stores once, in a file beside its checkpoints."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..files import fsync, partial_path
from . import tensor_file
from .lazy_array import Array, LazyArray
from .open_file import OpenFile


class FrozenWeights:
    """The arrays that no step changes, by their paths in a checkpoint's state.

    Whenever the file has been written, `on_stored` gets the same arrays as that holds them.
    """

    def __init__(
        self,
        arrays: Mapping[str, Array],
        on_stored: Callable[[Mapping[str, LazyArray]], None] = lambda stored: None,
    ) -> None:
        self.arrays = arrays
        self._on_stored = on_stored
        self._entry: dict[str, Any] = {}
        self._written: tuple[Path, int] | None = None  # the file, and its modification time

    def store_in(self, folder: Path) -> dict[str, Any]:
        """Make sure that `folder` holds the file, and return its entry for a manifest.

        The file is named by its checksum. Each process writes it once, and again if somebody has
        deleted or changed it, which also mends the earlier checkpoints.
        """
        if not self._is_intact():
            partial = partial_path(folder / "frozen.safetensors")
            try:
                tensor_file.write(partial, self.arrays)
                fsync(partial)
                file = OpenFile(partial)
                digest = file.checksum()
                path = partial.replace(folder / f"frozen_{digest}.safetensors")
            finally:
                partial.unlink(missing_ok=True)
            fsync(folder)
            file.path = path
            self._on_stored(tensor_file.arrays_in(file))
            status = path.stat()
            self._entry = {"name": path.name, "size": status.st_size, "xxh3": digest}
            self._written = path, status.st_mtime_ns
        return self._entry

    def _is_intact(self) -> bool:
        if not self._written:
            return False
        path, modified = self._written
        return path.exists() and path.stat().st_mtime_ns == modified
