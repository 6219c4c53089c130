"""The files of a run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import write_text
from . import decoding_folder
from .folder import MANIFEST
from .store import Store, step_of

CONFIG = "config.yaml"
_HEADING = "# The recipe of this run, written by paddlespeech-ckpt.\n"
UNREADABLE = (OSError, ValueError, LookupError, TypeError, RecursionError)
_RESULT_TYPES = {"step": int, "patience": int, "model": dict, "dev": dict, "test": dict}


def _is_well_formed(results: Any) -> bool:
    return (
        isinstance(results, dict)
        and {"step", "model", "dev"} <= results.keys()
        and all(type(results[key]) is kind for key, kind in _RESULT_TYPES.items() if key in results)
    )


class RunFolder:
    def __init__(self, path: Path, is_read_only: bool = False) -> None:
        self.path = path
        self.is_read_only = is_read_only  # as for a dry run
        self.store = Store(path)
        self.config = path / CONFIG
        self.dropped = path / "dropped.jsonl"
        self.highest_losses = path / "highest_losses.jsonl"
        self.metrics = path / "metrics.jsonl"
        self.visualdl = path / "visualdl"
        self.tensorboard = path / "tensorboard"
        self.decoding = path / "decoding"
        self.bundle = path / "model"
        self.results = path / "results.json"

    def log_file(self, rank: int) -> Path:
        return self.path / (f"train.{rank}.log" if rank else "train.log")

    def write_config(self, text: str) -> None:
        write_text(self.config, _HEADING + text)

    def refuse_if_in_use(self) -> None:
        """Before a fresh start, which would replace these files."""
        ours = self.config.is_file() and self.config.read_bytes().startswith(_HEADING.encode())
        replaced = [self.results, self.bundle]
        if not ours:
            replaced += [self.config, self.decoding, self.metrics, self.visualdl]
            replaced += [self.highest_losses]
            # A start that is refused for its data writes this list before it writes the recipe.
            replaced += [] if self._has_own_dropped() else [self.dropped]
            replaced += [self.store.index.path] if self.store.index.is_foreign() else []
        if found := [str(path.relative_to(self.path)) for path in replaced if path.exists()]:
            raise InputError(
                f"{self.path} has no checkpoint to resume from, and a fresh start would replace "
                f"its {', '.join(found)}. Choose another --out."
            )

    def _has_own_dropped(self) -> bool:
        with suppress(*UNREADABLE), self.dropped.open("rb") as lines:
            return all(
                {"split", "id", "reason", "line"} <= dict(json.loads(n)).keys() for n in lines
            )
        return False

    def final_results(self) -> dict[str, Any] | None:
        """The results, if they are sound, name the newest checkpoint's step and have a bundle."""
        with suppress(*UNREADABLE):
            results = json.loads(self.results.read_bytes())
            if not _is_well_formed(results):
                return None
            is_current = all(step_of(path) <= results["step"] for path in self.store.folders())
            if is_current and (self.bundle / MANIFEST).exists():
                return results
        return None

    def write_decoding_files(self, files: Mapping[str, bytes]) -> None:
        """These may be large, so they lie here once and not in every checkpoint."""
        decoding_folder.write(self.decoding, files)

    def decoding_files(self) -> dict[str, bytes]:
        return decoding_folder.read(self.decoding)

    def write_results(self, results: dict[str, Any]) -> None:
        write_text(self.results, json.dumps(results, indent=2) + "\n")
