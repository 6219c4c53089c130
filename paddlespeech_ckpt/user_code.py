"""Finds the line of a user's own code behind an error, for messages that have no traceback."""

import traceback
from types import FrameType

_packages: set[str] = set()


def register(module_name: str) -> None:
    """Count a module as the user's, with all others of its top-level package."""
    package = module_name.partition(".")[0]
    if package != __package__:
        _packages.add(package)


def with_user_line(message: str, error: BaseException) -> str:
    """Return `message`, followed by the user's line that led to `error`, if there is one.

    The first cause counts, and in its traceback the user's innermost call.
    """
    for cause in reversed(_chain(error)):
        frames = [pair for pair in traceback.walk_tb(cause.__traceback__) if _is_users(pair[0])]
        if frames:
            (place,) = traceback.StackSummary.extract(iter(frames[-1:]))
            heading = f"In your code, {place.filename}:{place.lineno}, in {place.name}:"
            return f"{message}\n{heading}\n    {place.line}"
    return message


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while chain[-1].__cause__ and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    return chain


def _is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _packages
