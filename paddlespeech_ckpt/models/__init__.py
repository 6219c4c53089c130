"""Plain `nn.Layer`s, which know no trainer and no files."""

from importlib import import_module
from typing import Any

# Each class is in the module that has the model's name.
_CLASSES = {
    "conformer": "Conformer",
    "deepspeech2": "DeepSpeech2",
    "fastspeech2": "FastSpeech2",
    "vocos": "Vocos",
}


def build(settings: Any, *sizes: Any) -> Any:
    """The model that `settings.name` names. Paddle is imported here and no sooner."""
    module = import_module(f".{settings.name}", __name__)
    return getattr(module, _CLASSES[settings.name])(settings, *sizes)
