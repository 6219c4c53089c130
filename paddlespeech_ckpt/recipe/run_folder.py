"""The files of a run."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..checkpoint.folder import MANIFEST
from ..checkpoint.store import Store, step_of
from ..errors import InputError
from ..files import replacing, write_text
from .loading import CONFIG

_HEADING = "# The recipe of this run, written by paddlespeech-ckpt.\n"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = Store(path)
        self.config = path / CONFIG
        self.dropped = path / "dropped.jsonl"
        self.metrics = path / "metrics.jsonl"
        self.visualdl = path / "visualdl"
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
        replaced = () if ours else (self.config, self.decoding, self.metrics, self.visualdl)
        if found := [path.name for path in (self.results, self.bundle, *replaced) if path.exists()]:
            raise InputError(
                f"{self.path} has no checkpoint to resume from, and a fresh start would replace "
                f"its {', '.join(found)}. Choose another --out."
            )

    def final_results(self) -> dict[str, Any] | None:
        """The results, if they name the newest checkpoint's step and the bundle is there."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            results = json.loads(self.results.read_bytes())
            is_current = all(step_of(path) <= results["step"] for path in self.store.folders())
            if is_current and (self.bundle / MANIFEST).exists():
                return results
        return None

    def write_inference_files(self, files: Mapping[str, bytes]) -> None:
        """These may be large, so they lie here once and not in every checkpoint."""
        shutil.rmtree(self.decoding, ignore_errors=True)
        for name, content in files.items():
            with replacing(self.decoding / name) as file:
                file.write(content)

    def inference_files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.decoding.glob("[!.]*")}

    def write_results(self, results: dict[str, Any]) -> None:
        write_text(self.results, json.dumps(results, indent=2) + "\n")
