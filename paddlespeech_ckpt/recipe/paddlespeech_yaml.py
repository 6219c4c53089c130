"""Our equivalent of one of PaddleSpeech's YAML files."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from ..config.document import Document, Layer, unflatten
from ..errors import InputError
from ..models.table import MODELS
from ..pretrained.paddlespeech.model_types import file_type_of, read_config
from ..pretrained.settings import PaddleSpeechFormat


def translate(path: Path, overrides: Sequence[str] = ()) -> str | None:
    """A recipe, with comments that list what did not carry over. None for any other file.

    Args:
        path: a YAML file of a model, or of U2's decoding or preprocessing.
        overrides: `KEY=VALUE` settings to add to the recipe.
    """
    try:
        config = read_config(path)
    except InputError:
        return None  # Reading it as a recipe names the line.
    model_type = file_type_of(config)
    if not model_type:
        return None
    for name, spec in MODELS.items():
        form = spec.pretrained
        if isinstance(form, PaddleSpeechFormat) and form.model_type == model_type:
            keys, left_over = form.translate(path.absolute(), config)
            values = {"extends": f"{spec.task}/{name}", **unflatten(keys)}
            document = Document(str(path), [Layer(values, lambda key: str(path), path.parent)])
            for override in overrides:
                document.add_override(override)
            lines = ["Did not carry over:", *(f"  {line}" for line in left_over or ["nothing"])]
            recipe = yaml.safe_dump(document.values, sort_keys=False, allow_unicode=True)
            return recipe + "".join(f"# {line}\n" for line in lines)
    raise InputError(
        f"{path} describes a model of the type '{model_type}', which is not supported. "
        "'paddlespeech-ckpt recipes' lists what can be trained."
    )
