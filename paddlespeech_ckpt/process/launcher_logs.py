"""Paddle's launcher writes the whole environment into files that everyone can read."""

import os
from contextlib import suppress
from pathlib import Path

from .environment import is_launched

_START_OF_POD_LOG = b"environ("
_OWNER_ONLY = 0o600


def close_to_others() -> None:
    """Let only their owner read those files. The launcher writes them before it starts a worker."""
    if not is_launched():
        return
    folder = Path(os.environ.get("PADDLE_LOG_DIR", "log"))
    pod_logs = filter(_is_pod_log, folder.glob("*.*.log"))
    for path in (*folder.glob("envlog.*"), *folder.glob("backup_env.*.json"), *pod_logs):
        with suppress(OSError):  # The folder may also hold the files of another user.
            path.chmod(_OWNER_ONLY)


def _is_pod_log(path: Path) -> bool:
    """It is named JOB.POD.log, as a file of the user's may be too."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_START_OF_POD_LOG)) == _START_OF_POD_LOG
    return False
