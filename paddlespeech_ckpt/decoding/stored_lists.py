"""The word lists and the language model of `decode:`, from the model's folder or the user's."""

import json
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..schema import Recipe
from ..text.normal_form import normalise
from .settings import LISTS, SOURCES, HotwordKeys


def lines_of(key: str, recipe: Recipe, stored: Mapping[str, bytes]) -> list[str]:
    """The entries of the list `decode.KEY`. `stored` are the model's decoding files."""
    lines = getattr(recipe.section("decode", HotwordKeys), key) or ()
    if not isinstance(lines, tuple):
        lines = files_of(key, recipe, stored)[LISTS[key]].decode().splitlines()
    return [text for line in lines if (text := normalise(line, recipe.data.unicode_form))]


def files_of(key: str, recipe: Recipe, stored: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Return the `stored` files if they are what `key` names, and else read the named file."""
    settings = recipe.section("decode", HotwordKeys)
    is_stored = json.loads(stored.get(SOURCES, b"{}")).get(key) == settings.source_of(key)
    # A file that the user names now may have been edited since it was stored.
    is_file = isinstance(getattr(settings, key), Path)
    is_reread = is_file and recipe.is_set_by_user(f"decode.{key}")
    if is_stored and not is_reread:
        return stored
    if not is_file:
        raise InputError(
            f"decode.{key} asks for the training text, which this model does not carry in that "
            "form. Name a file or null, or run 'train' again with the setting."
        )
    return settings.files_of(key, (), recipe.data.unicode_form)
