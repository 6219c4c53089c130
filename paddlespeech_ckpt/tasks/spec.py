"""What a row of the model table holds. None of it imports Paddle."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..assets import BANDWIDTH, SPEAKERS, UNNAMED_SPEAKER, Assets, StoredFiles
from ..config.section import Section
from ..data.frontends.base import Frontend
from ..data.settings import DataSettings
from ..data.utterance import Utterance
from ..pretrained.settings import PREFIX, PretrainedFormat, pretrained_files
from ..schema import Recipe
from ..tokenizers.table import TOKENS, Tokenizer, read_table
from .graph import VoiceInterface

_MODELS = "paddlespeech_ckpt.models"
TABLES = (TOKENS, SPEAKERS)  # the files that name the rows of tensors

# (recipe, utterance, its symbols, its frames) -> why the model cannot learn from it, or None.
LengthRule = Callable[[Recipe, Utterance, Sequence[str], int], str | None]


def any_length(recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int) -> None:
    return None


@dataclass(frozen=True)
class ModelSpec:
    """Names the parts of one model."""

    task: str
    settings: type[Section]  # the keys under `model:`
    data: type[DataSettings]  # the keys under `data:`, which the frontend and the tokenizer read
    frontend: type[Frontend]
    tokenizer: type[Tokenizer]
    # The `Task` that builds and trains the network, as "module:Class" in models/. A function of
    # the recipe and the assets may stand there, and choose the class.
    task_class: str = ""
    length_rule: LengthRule = any_length
    # In its place, if the rule depends on which model is named in `model.pretrained`.
    length_rule_of: Callable[[Assets], LengthRule] | None = None
    # For a loss that grows with the labels: the least that each of them takes of a batch's seconds.
    seconds_per_label: float = 0.0
    sections: Mapping[str, type[Section]] = field(default_factory=dict)  # such as `decode:`
    has_speakers: bool = False
    voice: type[VoiceInterface] = VoiceInterface  # for the task `tts`
    pretrained: PretrainedFormat | None = None  # if it can start from `model.pretrained`
    # What `doctor --train` extends. The model has to train on a CPU, without a download.
    small_config: str = ""
    # For that, a pretrained model names a "module:function" that writes a tiny random one into a
    # folder. The function takes the folder's path.
    write_sample: str = ""

    def import_model(self) -> Any:
        """Return what `task_class` names. This imports Paddle."""
        return pkgutil.resolve_name(f"{_MODELS}.{self.task_class}")

    def write_sample_to(self, folder: Path) -> None:
        pkgutil.resolve_name(f"{_MODELS}.{self.write_sample}")(folder)

    def learn_assets(self, recipe: Recipe, train: Sequence[Utterance]) -> Assets:
        """Assets for screening a new run's data. Their frontend does not normalise yet."""
        if self.pretrained and getattr(recipe.model, "pretrained", None):
            files = self.pretrained.fetch(recipe)
            # Fine-tuning may change the tables. The old ones then tell which row is whose.
            files |= {PREFIX + name: files[name] for name in TABLES if name in files}
            return Assets(
                self.frontend.load(recipe.data, files),
                self.tokenizer.from_pretrained(recipe, files, train),
                tuple(read_table(files[SPEAKERS])) if SPEAKERS in files else (),
                pretrained_files=pretrained_files(files),
            )
        tokenizer = self.tokenizer.learn(recipe, train)
        return Assets(self.frontend(recipe.data), tokenizer, self.speakers_of(train))

    def load_assets(self, recipe: Recipe, files: Mapping[str, bytes]) -> Assets:
        """The assets in a checkpoint's or a bundle's `files`."""
        folder = Path(recipe.document.name).parent
        files = StoredFiles(files, folder)
        frontend = self.frontend.load(recipe.data, files)
        speakers = tuple(read_table(files[SPEAKERS])) if self.has_speakers else ()
        return Assets(
            frontend,
            self.tokenizer.load(recipe, files),
            speakers,
            files,
            StoredFiles(pretrained_files(files), folder),
            bandwidth=float(files[BANDWIDTH]) if BANDWIDTH in files else None,
        )

    def speakers_of(self, train: Sequence[Utterance]) -> tuple[str, ...]:
        if not self.has_speakers:
            return ()
        return tuple(sorted({utterance.speaker or UNNAMED_SPEAKER for utterance in train}))
