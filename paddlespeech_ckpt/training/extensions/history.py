"""A file that grows with the run, and is cut back to the checkpoint when the run resumes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ...errors import RunError
from ...files import clear_leftovers, replacing
from ...process.environment import rank
from ..extension import Extension

if TYPE_CHECKING:
    from ..trainer import Trainer


class History(Extension):
    """Rank zero appends entries without buffering, so a kill loses none from before a save."""

    may_be_slow = False
    path: Path

    def entries(self, file: BinaryIO) -> Iterator[tuple[float, bytes]]:
        """The step and the bytes of each whole entry in the file."""
        raise NotImplementedError

    def withdrawn(self, entry: bytes) -> bytes:
        """What takes the place of an entry that a resumed run drops."""
        return b""

    def rewind(self, trainer: "Trainer") -> None:
        """Drop the steps that are about to be trained again, so that no step is listed twice."""
        if rank() != 0:
            return
        clear_leftovers(self.path.parent)
        first = trainer.first_step_for(self)
        with replacing(self.path) as new:
            if self.path.exists():
                with self.path.open("rb") as old:
                    for step, entry in self.entries(old):
                        new.write(entry if step < first else self.withdrawn(entry))

    def append(self, data: bytes) -> None:
        if rank() != 0 or not data:
            return
        try:
            with self.path.open("ab") as file:
                file.write(data)
        except OSError as error:
            raise RunError(
                f"cannot write {self.path}: {os.strerror(error.errno or 0)}. The checkpoints are "
                "intact. Free some space or restore write access, and run the same command again."
            ) from error
