"""The keys under `data:` that describe the text."""

import re

from pydantic import field_validator

from ..config.section import Section


class TextKeys(Section):
    language: str | None = None
    """The text's language, such as `tr`, for numbers and lower case. A row's own comes first."""

    @field_validator("language", mode="before")
    @classmethod
    def _is_a_code(cls, value: object) -> object:
        if value is False:  # YAML 1.1 reads a bare `no`, for Norwegian, as false.
            return "no"
        if isinstance(value, str) and not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", value):
            raise ValueError("write a language code, such as en, tr or pt-BR")
        return value
