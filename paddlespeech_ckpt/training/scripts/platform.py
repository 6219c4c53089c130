"""For platforms that decide themselves when and where a model is stored, as NSML does."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from ...checkpoint import folder, tree
from ...checkpoint.folder import TRAINER, Checkpoint, Record
from ...devices.staging import Staging
from ..state import updater_state
from ..state.attachments import Attachments
from .updater import StandardUpdater, call_on


def bind_platform(
    platform: Any, updater: StandardUpdater, infer: Callable[[Any], Any] | None = None
) -> None:
    """Call `platform.bind(save=, load=, infer=)` with functions that serve `updater`.

    `save(dir)` and `load(dir)` use a checkpoint in `dir/checkpoint`. `infer(data)` runs your
    function, or else the first model, in evaluation mode and without gradients.
    """
    attachments = Attachments(updater)

    def save(directory: str | os.PathLike[str], *_: Any, **__: Any) -> None:
        rest = {"attachments": attachments.state_dict(), "place": updater.tell()}
        state = updater_state.export(updater) | {TRAINER: updater_state.mark_tensors(rest)}
        skeleton, live = tree.split(state)
        record = Record(updater.state.iteration, updater.state.epoch)
        files = updater_state.save_own_files(updater)
        checkpoint = Checkpoint(record, skeleton, Staging().copy(live), files)
        folder.write(Path(directory, "checkpoint"), checkpoint)

    def load(directory: str | os.PathLike[str], *_: Any, **__: Any) -> None:
        checkpoint = folder.read(Path(directory, "checkpoint"))
        state = checkpoint.state()
        updater_state.restore(updater, state)
        updater_state.load_own_files(updater, checkpoint.files)
        rest = updater_state.as_tensors(state[TRAINER])
        attachments.set_state_dict(rest["attachments"])
        updater.seek(rest["place"])

    def run(data: Any, *_: Any, **__: Any) -> Any:
        models = list(updater.models.values())
        for model in models:
            model.eval()  # the next update switches back
        with paddle.no_grad():
            return infer(data) if infer else call_on(models[0], data)

    platform.bind(save=save, load=load, infer=run)
