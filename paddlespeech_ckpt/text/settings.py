"""The keys under `data:` that describe the text."""

import re

from pydantic import field_validator

from ..config.section import Section


def language_code(value: object) -> str | None:
    """Return the value of a key that names a language. Raises ValueError if it is no code."""
    if value is None:
        return None
    if value is False:  # YAML 1.1 reads a bare `no`, for Norwegian, as false.
        return "no"
    if not (isinstance(value, str) and re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", value)):
        raise ValueError("write a language code, such as en, tr or pt-BR")
    return value


class TextKeys(Section):
    language: str | None = None
    """The text's language, such as `tr`, for numbers and lower case. A row's own comes first."""

    @field_validator("language", mode="before")
    @classmethod
    def _is_a_code(cls, value: object) -> object:
        return language_code(value)
