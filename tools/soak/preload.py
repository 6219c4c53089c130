"""Imported once by a fork server, so that its processes start without loading anything.

Imports and recipe schemas would otherwise be most of the time that a tiny run takes.
"""

import gc
from contextlib import suppress
from importlib import import_module

from paddlespeech_ckpt.process.environment import import_paddle

_MODULES = ("numpy.ma", "visualdl", "paddlespeech_ckpt.cli", "paddlespeech_ckpt.job.train")
_OPTIONAL_MODULES = ("tokenizers",)


def _preload() -> None:
    import_paddle()
    from paddlespeech_ckpt.models.table import MODELS
    from paddlespeech_ckpt.recipe.loading import load_recipe

    for name in _MODULES:
        import_module(name)
    for name in _OPTIONAL_MODULES:
        with suppress(ImportError):
            import_module(name)
    for spec in MODELS.values():
        spec.import_model()
        load_recipe(spec.small_config, kinds=("configs",))  # builds the recipe's schema
    gc.freeze()  # A collection in a forked process would copy every page of these objects.


_preload()
