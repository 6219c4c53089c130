"""The files of a run."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..checkpoint.folder import MANIFEST
from ..checkpoint.retention import ALL, Retention
from ..checkpoint.store import Store, step_of
from ..config.document import Document
from ..files import replacing, write_text
from .catalog import find_parent
from .loading import CONFIG
from .schema import CheckpointSettings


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

    def retention(self) -> Retention:
        """How the run's recipe ranks and keeps checkpoints. A script's run has no recipe."""
        if not self.config.exists():
            return Retention(latest=ALL)
        document = Document(str(self.config))
        document.add_file(self.config, find_parent)
        settings = document.parse(CheckpointSettings, document.section("checkpoint"), "checkpoint")
        return settings.retention()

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
