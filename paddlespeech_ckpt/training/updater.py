"""The interface between the Trainer and whatever does a training step."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..devices import randomness
from .state import updater_state


@dataclass
class UpdaterState:
    """How many steps and epochs are complete."""

    iteration: int = 0
    epoch: int = 0


class UpdaterBase:
    """The least that a Trainer needs: `state`, and an `update` that advances it."""

    is_reading = False  # True while a step waits for its batch, and has changed nothing yet.

    def __init__(self, init_state: UpdaterState | None = None) -> None:
        self.state = init_state or UpdaterState()

    def update(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} has to implement update().")

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.state.epoch, "iteration": self.state.iteration}

    @updater_state.built_in
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.state.epoch = int(state_dict["epoch"])
        self.state.iteration = int(state_dict["iteration"])

    @updater_state.built_in
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict()` as one PaddleSpeech `.pdz` file."""
        updater_state.save_pdz(self, Path(path))

    @updater_state.built_in
    def load(self, path: str | os.PathLike[str]) -> None:
        """Restore from a `.pdz`, a `.pdparams` with its siblings, or a checkpoint's folder."""
        updater_state.load_file(self, Path(path))

    def tell(self) -> dict[str, Any]:
        """This rank's position in its data, and the state of its random number generators."""
        return {"generators": randomness.capture()}

    def seek(self, place: Mapping[str, Any]) -> None:
        """Restore the position that `tell` returned. Any part of it may be missing."""
        if "generators" in place:
            randomness.restore(place["generators"])
