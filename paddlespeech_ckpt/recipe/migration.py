"""Turns a recipe that an earlier release stored or printed into today's form."""

from typing import Any


def migrate(values: dict[str, Any], is_stored: bool) -> dict[str, Any]:
    """Return the `values` of one YAML file in today's form.

    Args:
        values: They may be changed in place.
        is_stored: Whether they are those of a checkpoint, a bundle or an export.
    """
    if is_stored:
        values["data"].setdefault("reading", 1)  # It was stored before this key existed.
    return values
