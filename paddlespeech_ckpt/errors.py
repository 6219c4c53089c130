"""The errors that reach a user as one message and an exit code, without a traceback."""

import difflib
from collections.abc import Iterable, Sequence

from .redaction import without_secrets

EXIT_RESUMABLE = 75  # EX_TEMPFAIL of sysexits.h

INSTALL_PADDLE = """\
PaddlePaddle is not installed. Install exactly one of its builds:
  pip install paddlepaddle        # CPU
  pip install "paddlepaddle-gpu>=3.3" -i https://www.paddlepaddle.org.cn/packages/stable/cu126/
The second is for most GPUs; docs/guides/install.md has the command for each card."""


class _WithoutSecrets(Exception):
    """An error that a program of the user's may print, so its text holds no secret."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class InputError(_WithoutSecrets, ValueError):
    """What the user gave is wrong. The message says where, why and what to do. Exit code 2."""


class DamageError(InputError):
    """A stored file is not what was written."""


class DoesNotFit(InputError):
    """The device has too little memory for a step, which has changed nothing."""


class RunError(_WithoutSecrets, RuntimeError):
    """Training cannot go on, for a known reason such as a full disk. Exit code 1."""


class ReadError(RunError):
    """Data could not be read for all of `data.read_timeout`. The run stops, and can be resumed."""


class Diverged(RunError):
    """The loss is no longer finite, or has exploded. Every rank raises it on the same step."""

    def __init__(self, cause: str, other_cure: str = "") -> None:
        super().__init__(
            f"{cause} The last healthy checkpoint is intact, and the next start goes back to it. "
            "Lower the learning rate or look for bad data, and run again. In a recipe, "
            f"--resume-from STEP goes further back. {other_cure}".strip()
        )
        self.cause = cause


class OtherRankError(Exception):
    """Marks an error whose cause lies on another rank, and which this rank only passes on."""


class PeerLost(RunError, OtherRankError):
    """Another rank has died or cannot be reached. The message names it. Exit code 1."""


class Stopped(SystemExit):
    """Training ended early on request, and running the same command again continues it."""

    def __init__(self, reason: str, code: int = EXIT_RESUMABLE) -> None:
        super().__init__(code)
        self.reason = reason


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """The cure for a misspelt name: the nearest valid one, then all of them."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(str(wrong), names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."


def abridge(items: Sequence[object], limit: int = 5) -> str:
    """The first few of a list that may be too long for a message."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more
