"""The extension interface. Any callable that takes the trainer will do; the hooks are optional."""

from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from .triggers import TriggerLike

if TYPE_CHECKING:
    from .trainer import Trainer

PRIORITY_WRITER = 300  # adds to the observation
PRIORITY_EDITOR = 200  # changes the observation
PRIORITY_READER = 100  # only reads it
PRIORITY_SNAPSHOT = -100

EVERY_STEP = (1, "iteration")


class Extension:
    """Runs after each step on which its trigger fires; higher priorities run first.

    An extension with `state_dict` and `set_state_dict` is saved by `Snapshot`, and gets its state
    back right after `initialize`.
    """

    trigger: TriggerLike = EVERY_STEP
    priority: int = PRIORITY_READER
    name: str | None = None
    # Whether one rank may need half a minute longer for a call than another. On GPUs, the ranks
    # then wait for each other after each call, which costs one small collective.
    may_be_slow: bool = True

    @property
    def default_name(self) -> str:
        return type(self).__name__

    def __call__(self, trainer: "Trainer") -> Any:
        """The extension's work."""

    def initialize(self, trainer: "Trainer") -> None:
        """Runs before the first step, and after the updater has been restored."""

    def on_error(self, trainer: "Trainer", exc: BaseException, tb: TracebackType | None) -> None:
        """Runs when training fails, before any `finalize`."""

    def finalize(self, trainer: "Trainer") -> None:
        """Runs at the end of every run, also after an error and if `initialize` never ran."""


def make_extension(
    trigger: TriggerLike = None,
    default_name: str | None = None,
    priority: int | None = None,
    finalizer: Callable[..., Any] | None = None,
    initializer: Callable[..., Any] | None = None,
    on_error: Callable[..., Any] | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that turns a function or a bound method into an extension.

    Each argument becomes the attribute or the hook of `Extension` with the like name.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def extension(trainer: "Trainer") -> Any:
            return function(trainer)

        name = getattr(function, "__name__", type(function).__name__)
        extension.__name__ = name
        extension.__doc__ = function.__doc__
        extension.__module__ = getattr(function, "__module__", "")
        vars(extension).update(
            trigger=trigger or EVERY_STEP,
            default_name=default_name or name,
            priority=PRIORITY_READER if priority is None else priority,
            finalize=finalizer,
            initialize=initializer,
            on_error=on_error,
            __self__=getattr(function, "__self__", function),  # its state is saved
        )
        return extension

    return decorate
