"""Named points at which tests inject faults. Without a listener, reaching one does nothing."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any


class Point(Enum):
    """Each point comes just before the action that it names. The comments list its context."""

    PREPARE_DATA = auto()
    LOAD_EXAMPLE = auto()  # utterance: its id
    STEP = auto()  # step
    BACKWARD = auto()  # step, losses: a listener may replace the tensors in this dict
    REDUCE_GRADIENTS = auto()  # step
    RUN_EXTENSION = auto()  # step, name
    EVALUATE_BATCH = auto()  # batch: its number in the split
    STORE_HEARD = auto()  # batch: its number, among those that `data segment` still has to hear

    GATHER_SHARD = auto()  # before each tensor that travels to rank zero for a snapshot
    COPY_IN_BACKGROUND = auto()  # on its own thread, for the tensors of a snapshot

    # One file that replaces another.
    WRITE_FILE = auto()  # file: its name
    RENAME_FILE = auto()  # file: its name

    # A checkpoint or a bundle. `folder` is its name, such as step_00000003 or model.
    WRITE_TENSORS = auto()  # folder, file
    WRITE_MANIFEST = auto()  # folder
    RENAME_FOLDER = auto()  # folder
    INDEX_CHECKPOINT = auto()  # folder
    PRUNE_CHECKPOINT = auto()  # folder
    DELETE_FOLDER = auto()  # folder: it has a hidden name by now

    # The mirror. `file` is a name within the run, such as checkpoints/step_00000003/manifest.json.
    UPLOAD_FILE = auto()  # file
    DOWNLOAD_FILE = auto()  # file
    REMOVE_MIRRORED_FILE = auto()  # file


Listener = Callable[[dict[str, Any]], None]

_listeners: dict[Point, list[Listener]] = {}


def listen(point: Point, listener: Listener) -> None:
    """Call `listener` with the context whenever this process reaches `point`."""
    _listeners.setdefault(point, []).append(listener)


def reach(point: Point, **context: Any) -> None:
    """Run the listeners of `point` on this thread. Their exceptions pass to the caller."""
    for listener in _listeners.get(point, ()):
        listener(context)
