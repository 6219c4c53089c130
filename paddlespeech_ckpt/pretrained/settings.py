"""The keys that name a pretrained model, and the files of it that a run keeps."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.section import Section
from ..errors import InputError
from ..schema import Recipe
from ..terminal import log
from .hub.adapter import AdapterSource, is_adapter
from .hub.source import CONFIG, Source, read_json
from .paddlespeech.source import PaddleSpeechSource, is_paddlespeech_model
from .piper.source import PiperSource, is_piper_voice

PREFIX = "pretrained/"  # of those files in a checkpoint or a bundle
ORIGIN = "pretrained.json"  # the name and the revision that they came from

AnySource = Source | PaddleSpeechSource | PiperSource


class PretrainedKeys(Section):
    pretrained: str
    """The model to start from: a name on Hugging Face, or a folder. It may be a PEFT adapter."""
    revision: str | None = None
    """Its branch, tag or commit. The run records the commit that this was at its first start."""


class PaddleSpeechKeys(Section):
    pretrained: str | None = None
    """A PaddleSpeech release archive or experiment folder to start from. It sets the sizes."""


@dataclass(frozen=True)
class PretrainedFormat:
    """What a row of the model table takes from a pretrained model, beside its weights."""

    model_type: str  # as config.json gives it
    required: tuple[str, ...] = ()  # beside config.json
    optional: tuple[str, ...] = ()
    other_types: tuple[str, ...] = ()

    @property
    def model_types(self) -> tuple[str, ...]:
        return self.model_type, *self.other_types

    def fetch(self, recipe: Recipe) -> dict[str, bytes]:
        """The small files of the recipe's model, under the names by which a run stores them."""
        source = open_source(recipe)
        if source.model_type not in self.model_types:
            raise recipe.error(
                "model.pretrained",
                f"{source.name} is a model of the type '{source.model_type}', and this recipe "
                f"trains '{self.model_type}'. Name such a model, or extend the config for the "
                "other type.",
            )
        files = self.read_files(source)
        if source.revision:
            log.info("Using %s at revision %s.", source.name, source.revision)
        origin = {"name": source.name, "revision": source.revision}
        return files | {ORIGIN: json.dumps(origin).encode()}

    def untuned_settings(self, source: Any) -> list[str]:
        """Overrides of the built-in config for a model that is used as it is."""
        return []

    def read_files(self, source: Any) -> dict[str, bytes]:
        paths = {name: source.require(name) for name in (CONFIG, *self.required)}
        paths |= {name: path for name in self.optional if (path := source.find(name))}
        for name, path in paths.items():
            if name.endswith(".json"):
                read_json(path)
        return {PREFIX + name: path.read_bytes() for name, path in paths.items()}


class ConvertedFormat(PretrainedFormat):
    """A model whose sizes become keys of the recipe, and whose tables become ours."""

    def open(self, name: str, revision: str | None, relative_to: Path) -> Any:
        """The source that `model.pretrained` names, taken to be of this format."""
        raise NotImplementedError

    def recipe_keys(self, source: Any) -> dict[str, Any]:
        """The keys that describe this model and its features, by section.

        They replace the built-in config's values, and the user's own keys replace them.
        """
        raise NotImplementedError

    def read_files(self, source: Any) -> dict[str, bytes]:
        """Its tables and statistics, as our frontend and tokenizer store theirs.

        The run also keeps each file whose name begins with `PREFIX`.
        """
        raise NotImplementedError


class PaddleSpeechFormat(ConvertedFormat):
    """The base for one of PaddleSpeech's models. `model_type` is from `model_types`."""

    def open(self, name: str, revision: str | None, relative_to: Path) -> PaddleSpeechSource:
        return PaddleSpeechSource(name, relative_to)

    def translate(self, path: Path, config: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Our dotted keys for its YAML file, and a line for each key that did not carry over."""
        raise InputError(
            f"{path} describes a '{self.model_type}', whose YAML is read with its weights. Name "
            "the archive or the experiment folder in model.pretrained."
        )


def open_named(name: str, revision: str | None = None, relative_to: Path = Path()) -> AnySource:
    """The pretrained model that `model.pretrained` or a command's MODEL names."""
    if is_piper_voice(name, relative_to):
        return PiperSource(name, revision, relative_to)
    path = relative_to / Path(name).expanduser()
    if not (path / CONFIG).is_file() and is_paddlespeech_model(path):
        return PaddleSpeechSource(name, relative_to)
    if is_adapter(name, revision, relative_to):
        return AdapterSource(name, revision, relative_to)
    return Source(name, revision, relative_to)


def open_source(recipe: Recipe, files: Mapping[str, bytes] | None = None) -> AnySource:
    """The recipe's pretrained model. With the `files` of `fetch`, at the same revision as those."""
    keys = dict(recipe.model)
    revision = json.loads(files[ORIGIN])["revision"] if files else keys.get("revision")
    folder = recipe.document.origin("model", "pretrained").folder
    try:
        return open_named(keys["pretrained"], revision, folder)
    except InputError as error:
        raise recipe.error("model.pretrained", str(error)) from None


def pretrained_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Of a checkpoint's or a bundle's files, those that `fetch` gave."""
    return {name: data for name, data in files.items() if name.startswith(PREFIX) or name == ORIGIN}
