"""What a model needs beside its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .data.frontends.base import Frontend
from .errors import InputError
from .tokenizers.table import Tokenizer, write_table

SPEAKERS = "speakers.txt"
UNNAMED_SPEAKER = "default"
BANDWIDTH = "bandwidth.txt"  # one number, in Hz


class StoredFiles(dict[str, bytes]):
    """The files of the stored model in `folder`. Asking for one that it lacks is an InputError."""

    def __init__(self, files: Mapping[str, bytes], folder: Path) -> None:
        super().__init__(files)
        self._folder = folder

    def __missing__(self, name: str) -> bytes:
        raise InputError(f"the model in {self._folder} lacks {name}. Copy or export it again.")


@dataclass(frozen=True)
class Assets:
    """They are learned from the training data at a run's first start, and stored from then on."""

    frontend: Frontend
    tokenizer: Tokenizer
    speakers: tuple[str, ...] = ()
    # A word list or a language model. They may be large, so a run stores them only once.
    decoding_files: Mapping[str, bytes] = field(default_factory=dict)
    pretrained_files: Mapping[str, bytes] = field(default_factory=dict)  # such as its config.json
    is_untuned: bool = False  # whether the weights are still those of the pretrained model
    # For a voice or a vocoder: the frequency in Hz above which its training recordings are empty.
    # None if it was not measured, as in an untuned model or an older run.
    bandwidth: float | None = None

    def files(self) -> dict[str, bytes]:
        """What every checkpoint stores of them."""
        speakers = {SPEAKERS: write_table(self.speakers)} if self.speakers else {}
        bandwidth = {BANDWIDTH: f"{self.bandwidth:g}\n".encode()} if self.bandwidth else {}
        return {
            **self.pretrained_files,
            **self.tokenizer.files(),
            **speakers,
            **bandwidth,
            **self.frontend.files(),
        }
