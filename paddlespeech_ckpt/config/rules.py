"""Rules that are written on a key's field, as in `seed: Annotated[int, OnResume.REFUSE]`.

A rule on a section holds for every key below it that has no rule of its own.
"""

from enum import Enum, auto
from typing import TypeVar

from pydantic import BaseModel

Rule = TypeVar("Rule", bound=Enum)


class OnResume(Enum):
    """What happens if a key has another value when a run is resumed."""

    APPLY = auto()  # The new value applies, and the change is logged.
    REFUSE = auto()  # The change would make it another run.
    LOCAL = auto()  # It describes the machine: it applies, and a stored value is never reused.


class OnInitFrom(Enum):
    """What happens if `--init-from` was trained with another value of a key."""

    IGNORE = auto()  # It is harmless, or it shows in the shape of a tensor.
    WARN = auto()  # This is allowed, because fine-tuning often adapts the weights to it.
    REFUSE = auto()  # The weights would lose their meaning.


def rule_for(settings: BaseModel, dotted_key: str, default: Rule) -> Rule:
    """The rule of a key such as `data.mel_bins`, of the same kind as `default`."""
    rule = default
    section = settings
    for name in dotted_key.split("."):
        if not isinstance(section, BaseModel) or name not in type(section).model_fields:
            break
        notes = type(section).model_fields[name].metadata
        rule = next((note for note in notes if isinstance(note, type(default))), rule)
        section = getattr(section, name)
    return rule


def is_node_local(settings: BaseModel, dotted_key: str) -> bool:
    """Whether a key describes the machine, and not the experiment."""
    return rule_for(settings, dotted_key, OnResume.APPLY) is OnResume.LOCAL


def describe_change(key: str, before: object, now: object) -> str:
    """Such as "seed was 0, and is now 1"."""
    shown = ["not set" if value is None else value for value in (before, now)]
    return f"{key} was {shown[0]}, and is now {shown[1]}"
