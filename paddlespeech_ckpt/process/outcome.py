"""Tells a job script how this process ended, since Paddle's launcher hides the exit code."""

import os
from collections.abc import Callable

from ..errors import EXIT_RESUMABLE, InputError, PeerLost

VARIABLE = "PADDLESPEECH_CKPT_OUTCOME_FILE"

_BY_EXIT_CODE: dict[object, str] = {0: "finished", 2: "wrong-input", EXIT_RESUMABLE: "stopped"}


def run_and_record(command: Callable[[], int]) -> int:
    """Run `command` and return its exit code. Append how it ended to the file in `VARIABLE`.

    That is one word on a line: finished, stopped, peer-lost, wrong-input or failed.
    """
    try:
        code = command()
    except BaseException as error:
        _append(_describe(error))
        raise
    _append(_BY_EXIT_CODE.get(code, "failed"))
    return code


def _describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return _BY_EXIT_CODE.get(error.code or 0, "failed")
    if isinstance(error, PeerLost):
        return "peer-lost"
    return "wrong-input" if isinstance(error, InputError) else "failed"


def _append(word: str) -> None:
    if path := os.environ.get(VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"{word}\n")
