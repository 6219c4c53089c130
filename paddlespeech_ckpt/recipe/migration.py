"""Turns a recipe that an earlier release stored or printed into today's form."""

from typing import Any

# `data.reading` numbered the rules for reading. A model's tokens need only their Unicode form.
_FORM_OF_READING = {1: "NFKC", 2: "NFC"}


def migrate(values: dict[str, Any], is_stored: bool) -> dict[str, Any]:
    """Return the `values` of one YAML file in today's form.

    Args:
        values: They may be changed in place.
        is_stored: Whether they are those of a checkpoint, a bundle or an export.
    """
    data = values.get("data")
    if not isinstance(data, dict):
        return values
    if data.get("reading") in list(_FORM_OF_READING):
        data.setdefault("unicode_form", _FORM_OF_READING[data.pop("reading")])
    elif is_stored:
        data.setdefault("unicode_form", _FORM_OF_READING[1])  # It is older than both keys.
    model = values.get("model")
    if is_stored and isinstance(model, dict) and model.get("name") == "whisper":
        data.setdefault("joined_share", 0.0)
        model.setdefault("keep_task", False)
    return values


def migrate_keys(
    values: dict[str, Any], set_by_user: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return what a mirror records of a recipe in today's form.

    Args:
        values: The recipe's values, by dotted key.
        set_by_user: The dotted keys that the user has set.
    """
    values = dict(values)
    if "data.reading" in values:
        values["data.unicode_form"] = _FORM_OF_READING.get(values.pop("data.reading"))
    if values.get("model.name") == "whisper":
        values.setdefault("data.joined_share", 0.0)
        values.setdefault("model.keep_task", False)
    renamed = ["data.unicode_form" if key == "data.reading" else key for key in set_by_user]
    return values, renamed
