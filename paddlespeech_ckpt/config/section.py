"""The base of all settings, and the interval type that many of them use."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
)


class Section(BaseModel):
    """A part of a recipe: typed keys with defaults, each documented by the string below it."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_bool_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and kind in (int, float, int | None, float | None):
            raise ValueError("write a number")
        return value


class CheckedSection(Section):
    """A section with a check that needs the whole recipe. Reading a recipe runs it."""

    def check(self, recipe: Any) -> None:
        """Raise `recipe.error(key, problem)` for settings that do not go together."""


_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_LONGEST_SECONDS = 10 * 365 * 24 * 3600  # Longer times can overflow the system's timers.
_GRAMMAR = re.compile(r"(\d{1,12}(?:\.\d+)?) ?(step|epoch|second|minute|hour)s?")


@dataclass(frozen=True)
class Interval:
    """An amount of training: steps, epochs or time."""

    count: float
    word: str

    @classmethod
    def parse(cls, value: object) -> "Interval":
        text = re.sub(r"(?<=\d)[_,](?=\d{3}\b)", "", " ".join(str(value).lower().split()))
        match = _GRAMMAR.fullmatch(text)
        if not match:
            raise ValueError("write a number and a unit, such as 200 steps, 3 epochs or 30 minutes")
        interval = cls(float(match[1]), match[2])
        if interval.unit != "second" and not interval.count.is_integer():
            raise ValueError(f"write a whole number of {interval.word}s")
        return interval

    @property
    def unit(self) -> Literal["iteration", "epoch", "second"]:
        if self.word == "step":
            return "iteration"
        return "epoch" if self.word == "epoch" else "second"

    @property
    def seconds(self) -> float:
        return min(self.count * _SECONDS[self.word], _LONGEST_SECONDS)

    def steps(self, steps_per_epoch: int) -> int:
        return int(self.count) * {"step": 1, "epoch": steps_per_epoch}[self.word]

    def __str__(self) -> str:
        return f"{self.count:.12g} {self.word}{'' if self.count == 1 else 's'}"


def _require_positive(interval: Interval) -> Interval:
    if not interval.count:
        raise ValueError("write an amount greater than zero")
    return interval


def _require_steps_or_epochs(interval: Interval) -> Interval:
    if interval.unit == "second":
        raise ValueError("write steps or epochs: a schedule cannot be measured in time")
    return interval


def _require_time(interval: Interval) -> Interval:
    if interval.unit != "second":
        raise ValueError("write a time, such as 230 minutes or 4 hours")
    return interval


_Text = Annotated[Interval, PlainValidator(Interval.parse), PlainSerializer(str)]
Period = Annotated[_Text, AfterValidator(_require_positive)]
Count = Annotated[_Text, AfterValidator(_require_steps_or_epochs)]
Duration = Annotated[Period, AfterValidator(_require_time)]
