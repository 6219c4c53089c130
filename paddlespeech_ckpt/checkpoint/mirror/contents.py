"""What a mirror holds. A checkpoint is there once its manifest is, so that is written last."""

import dataclasses
import errno
import itertools
import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from ...errors import DamageError
from ...fault_points import Point, reach
from ...files import partial_path
from ...storage import Location, StoreError
from .. import folder
from ..folder import MANIFEST, Record
from ..retention import Retention
from ..store import ABANDONED, retention_in
from .lineage import LINEAGE, Lineage

CHECKPOINTS = "checkpoints"
BUNDLE = "model"
RESULTS = "results.json"  # It marks a run as finished, so it is written after the bundle.

_DECODING_LISTING = "decoding/.written.json"  # The other files in that folder may be a user's.
_BLOCK_BYTES = 8 << 20

# The recipe, the logs and the curves. None of them has a manifest.
_LOOSE_FILE = re.compile(
    r"config\.yaml|(dropped|highest_losses|metrics)\.jsonl|train(\.\d+)?\.log"
    r"|visualdl/vdlrecords[^/]*|tensorboard/events\.out\.tfevents[^/]*"
)
_IN_A_STEP = re.compile(rf"{CHECKPOINTS}/step_(\d{{8,}})/(.+)")


def loose_files(names: Collection[str], read: Callable[[str], bytes]) -> list[str]:
    """Those of a run's files that are mirrored one by one.

    Args:
        names: The relative names of the files in a run or its mirror.
        read: Returns the content of one of them.
    """
    loose = [name for name in names if _LOOSE_FILE.fullmatch(name)]
    if _DECODING_LISTING in names:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            written = {f"decoding/{name}" for name in json.loads(read(_DECODING_LISTING))["files"]}
            loose += [*(name for name in names if name in written), _DECODING_LISTING]
    return loose


def step_folder(step: int) -> str:
    return f"{CHECKPOINTS}/step_{step:08d}"


@dataclass(frozen=True)
class Summary:
    """What the mirror needs of the manifest of a checkpoint or a bundle."""

    record: Record
    retention: Retention
    files: dict[str, Mapping[str, Any]]  # their sizes and checksums, by their names in the run

    @classmethod
    def of(cls, name: str, content: bytes, run: object) -> "Summary":
        """Summarise the manifest `content` of the folder `name`. Errors also name the `run`."""
        manifest = folder.parse_manifest(content, f"{run}/{name}")
        record = folder.record_of(manifest)
        if name not in (BUNDLE, step_folder(record.iteration)):
            raise DamageError(f"{run}/{name} holds step {record.iteration}")
        files = {f"{name}/{file}": entry for file, entry in manifest["files"].items()}
        if frozen := manifest.get("frozen"):
            files[os.path.join(os.path.dirname(name), frozen["name"])] = frozen
        return cls(record, retention_in(manifest), files)

    @property
    def frozen(self) -> dict[str, Mapping[str, Any]]:
        """The file of frozen weights, which lies beside the checkpoints, if there is one."""
        return {n: entry for n, entry in self.files.items() if os.path.dirname(n) == CHECKPOINTS}

    def keeping_the_best(self) -> Retention:
        """The policy, with at least the very best checkpoint: the final model is made of it."""
        policy = self.retention
        return dataclasses.replace(policy, best=policy.best or int(bool(policy.metric)))


class Contents:
    """A mirror as `refresh` last saw it, with the changes made through this object since.

    Folders and files go by their relative names, such as `checkpoints/step_00000003`.
    """

    def __init__(self, location: Location, on_progress: Callable[[], None] = lambda: None) -> None:
        self.location = location
        self.lineage = Lineage()
        self.sizes: dict[str, int] = {}
        self._summaries: dict[str, Summary] = {}
        self._on_progress = on_progress

    def refresh(self) -> None:
        """Read the lineage and the list of files."""
        path = self.location.local_path
        if path and not path.parent.exists():  # Its disk may not be mounted.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path.parent))
        # This comes first, since a listing of a folder on a disk passes over errors.
        try:
            lineage = Lineage.parse((self.location / LINEAGE).read(), f"{self.location}/{LINEAGE}")
        except FileNotFoundError:
            lineage = Lineage()
        if lineage != self.lineage:
            self._summaries = {}
        self.lineage, self.sizes = lineage, self.location.files()
        self._on_progress()

    def files_of_a_run(self) -> list[str]:
        """The files that mirroring a run could replace."""
        reserved = (CHECKPOINTS, BUNDLE, RESULTS, "decoding")
        return [n for n in self.sizes if n.split("/")[0] in reserved or _LOOSE_FILE.fullmatch(n)]

    def steps(self) -> list[int]:
        """The steps that have a manifest, oldest first."""
        matches = filter(None, map(_IN_A_STEP.fullmatch, self.sizes))
        return sorted(int(match[1]) for match in matches if match[2] == MANIFEST)

    def unfinished(self) -> dict[str, str]:
        """The files in steps that have no manifest: each one's name within its step's folder."""
        steps = set(self.steps())
        matches = filter(None, map(_IN_A_STEP.fullmatch, self.sizes))
        return {match[0]: match[2] for match in matches if int(match[1]) not in steps}

    def summary(self, name: str) -> Summary:
        """Return the summary of a folder's manifest. Raises `DamageError` if there is none."""
        if f"{name}/{MANIFEST}" not in self.sizes:
            raise DamageError(f"{self.location}/{name}/{MANIFEST} is missing")
        if name not in self._summaries:
            content = (self.location / f"{name}/{MANIFEST}").read()
            self._summaries[name] = Summary.of(name, content, self.location)
            self._on_progress()
        return self._summaries[name]

    def checkpoints(self) -> dict[int, Summary]:
        """The steps that have a sound manifest and all of its files, oldest first."""
        whole = {}
        for step in self.steps():
            with suppress(DamageError):
                summary = self.summary(step_folder(step))
                if not self.lacks(summary):
                    whole[step] = summary
        return whole

    def lacks(self, summary: Summary) -> list[str]:
        """The files of `summary` that are not in the mirror, or have another size."""
        files = summary.files.items()
        return [name for name, entry in files if self.sizes.get(name) != entry["size"]]

    def has(self, name: str, summary: Summary) -> bool:
        """Whether the folder `name` is in the mirror, whole, with this very manifest."""
        with suppress(DamageError):
            return self.summary(name) == summary and not self.lacks(summary)
        return False

    def try_writing(self) -> None:
        """Raise if the mirror cannot be written to. This leaves no file in it."""
        probe = self.location / partial_path(Path("probe")).name
        probe.write(b"")
        probe.remove()

    def write_lineage(self, lineage: Lineage) -> None:
        (self.location / LINEAGE).write(lineage.to_bytes())
        self.lineage = lineage

    def upload(self, name: str, source: Path) -> None:
        reach(Point.UPLOAD_FILE, file=name)
        lineage_file = (self.location / LINEAGE).local_path
        if lineage_file and not lineage_file.exists():  # Writing would make its folders again.
            raise StoreError(f"{self.location} is gone")
        (self.location / name).upload(source, self._on_progress)
        self.sizes[name] = source.stat().st_size
        self._on_progress()

    def upload_folder(self, name: str, summary: Summary, run: Path) -> None:
        """Send a checkpoint or a bundle from below `run`. Raises `DamageError` if it is damaged.

        Frozen weights that are there already are not sent again. Neither are the unchanged files
        of a step that was saved a second time, so that its first version stays whole meanwhile.
        """
        known = summary.frozen
        with suppress(DamageError):
            known |= self.summary(name).files
        lacking = self.lacks(summary)
        files = [f for f, entry in summary.files.items() if f in lacking or known.get(f) != entry]
        for file in files:
            folder.check_file(run / file, summary.files[file])
        self._summaries.pop(name, None)
        for file in (*files, f"{name}/{MANIFEST}"):
            self.upload(file, run / file)
        self._summaries[name] = summary

    def download(self, name: str, run: Path) -> None:
        reach(Point.DOWNLOAD_FILE, file=name)
        (self.location / name).download(run / name)

    def download_folder(self, name: str, run: Path, present: Collection[str] = ()) -> None:
        """Fetch a checkpoint or a bundle to below `run`, but for the files that are `present`.

        Raises:
            DamageError: A file is missing or does not match the manifest.
        """
        summary = self.summary(name)
        for file, entry in summary.files.items():
            if file not in present:
                self.download_verified(file, entry, run)
        self.download(f"{name}/{MANIFEST}", run)

    def download_verified(self, name: str, entry: Mapping[str, Any], run: Path) -> None:
        """Fetch a file to below `run`. Raises `DamageError` unless it fits its manifest's entry."""
        if self.sizes.get(name) != entry["size"]:
            raise DamageError(f"{self.location}/{name} is missing or has the wrong size")
        self.download(name, run)
        if not folder.is_sound(run / name, entry):
            raise DamageError(f"{self.location}/{name} does not match its checksum")

    def checksum(self, name: str) -> str:
        """Read a file of the mirror, and return its checksum as a manifest has it."""
        digest = xxhash.xxh3_64()
        with (self.location / name).open(_BLOCK_BYTES) as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
                self._on_progress()
        return digest.hexdigest()

    def remove(self, name: str) -> None:
        reach(Point.REMOVE_MIRRORED_FILE, file=name)
        with suppress(FileNotFoundError):
            (self.location / name).remove()
        self.sizes.pop(name, None)
        if path := (self.location / name).local_path:
            with suppress(OSError):  # An empty step folder would look like a damaged checkpoint.
                path.parent.rmdir()
        self._on_progress()

    def prune(self, step: int) -> None:
        """Remove a checkpoint. Files that somebody else has put into it stay."""
        name = step_folder(step)
        summary = self.summary(name)
        self._remove_folder(name, [file for file in summary.files if file not in summary.frozen])

    def abandon(self, step: int) -> None:
        """Rename a checkpoint, so that it is kept but never resumed from."""
        name = step_folder(step)
        first = name.replace("/", f"/{ABANDONED}_")
        choices = itertools.chain([first], (f"{first}.{n}" for n in itertools.count(1)))
        new = next(choice for choice in choices if f"{choice}/{MANIFEST}" not in self.sizes)
        manifest = f"{name}/{MANIFEST}"
        files = [file for file in self.sizes if file.startswith(f"{name}/") and file != manifest]
        for file in (*files, manifest):
            copy = new + file.removeprefix(name)
            (self.location / file).copy_to(self.location / copy)
            self.sizes[copy] = self.sizes[file]
            self._on_progress()
        self._remove_folder(name, files)

    def _remove_folder(self, name: str, files: list[str]) -> None:
        self._summaries.pop(name, None)
        for file in (f"{name}/{MANIFEST}", *files):
            self.remove(file)
