"""What a mirror holds. A checkpoint is there once its manifest is, so that is written last."""

import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import DamageError, InputError
from ...fault_points import Point, reach
from ...storage import Location
from .. import folder
from ..folder import MANIFEST, Record
from ..retention import Retention
from ..store import ABANDONED, retention_in
from .lineage import LINEAGE, Lineage

CHECKPOINTS = "checkpoints"
BUNDLE = "model"
RESULTS = "results.json"  # It marks a run as finished, so it is written after the bundle.

# The recipe, the logs, the curves and the files for decoding. None of them has a manifest.
_LOOSE_FILE = re.compile(
    r"config\.yaml|(dropped|metrics)\.jsonl|train(\.\d+)?\.log|visualdl/vdlrecords[^/]*"
    r"|tensorboard/events\.out\.tfevents[^/]*|decoding/(\.written\.json|[^./][^/]*)"
)
_IN_A_STEP = re.compile(rf"{CHECKPOINTS}/step_(\d{{8,}})/(.+)")


class NotOurMirror(InputError):
    """The mirror holds something that this run must not overwrite."""


def loose_files(names: Iterable[str]) -> list[str]:
    """Those of a run's relative file names that are mirrored one by one."""
    return [name for name in names if _LOOSE_FILE.fullmatch(name)]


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
        # This comes first, since a listing of a folder on a disk passes over errors.
        try:
            lineage = Lineage.parse((self.location / LINEAGE).read(), f"{self.location}/{LINEAGE}")
        except FileNotFoundError:
            lineage = Lineage()
        if lineage != self.lineage:
            self._summaries = {}
        self.lineage, self.sizes = lineage, self.location.files()
        self._on_progress()

    def refuse_if_foreign(self, own: Lineage) -> None:
        """Raise `NotOurMirror` unless the mirror is unused, or belongs to the run with `own`."""
        if self.lineage.starts:
            if not self.lineage.is_same_run(own):
                raise NotOurMirror(
                    f"{self.location} is the mirror of another run. Choose another "
                    "checkpoint.mirror for this run, or an empty --out to resume that one."
                )
            return
        in_folders = [n for n in self.sizes if n.split("/")[0] in (CHECKPOINTS, BUNDLE, RESULTS)]
        if found := in_folders + loose_files(self.sizes):
            raise NotOurMirror(
                f"{self.location} has no {LINEAGE}, so it is no mirror, but it holds {found[0]}. "
                "Choose an unused place for checkpoint.mirror."
            )

    def steps(self) -> list[int]:
        """The steps that have a manifest, oldest first."""
        matches = filter(None, map(_IN_A_STEP.fullmatch, self.sizes))
        return sorted(int(match[1]) for match in matches if match[2] == MANIFEST)

    def unfinished(self) -> dict[str, str]:
        """The files in steps that have no manifest: each one's name within its step's folder."""
        steps, matches = set(self.steps()), filter(None, map(_IN_A_STEP.fullmatch, self.sizes))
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

    def write_lineage(self, lineage: Lineage) -> None:
        (self.location / LINEAGE).write(lineage.to_bytes())
        self.lineage = lineage

    def upload(self, name: str, source: Path) -> None:
        reach(Point.UPLOAD_FILE, file=name)
        (self.location / name).upload(source, self._on_progress)
        self.sizes[name] = source.stat().st_size
        self._on_progress()

    def upload_folder(self, name: str, summary: Summary, run: Path) -> None:
        """Send a checkpoint or a bundle from below `run`. Raises `DamageError` if it is damaged.

        Frozen weights that are there already are not sent again. Neither are the unchanged files
        of a step that was saved a second time, so that its first version stays whole meanwhile.
        """
        known = {file: entry for file, entry in summary.files.items() if _is_shared(file, name)}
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
        if lacking := self.lacks(summary):
            raise DamageError(f"{self.location}/{lacking[0]} is missing or has the wrong size")
        for file in summary.files.keys() - present:
            self.download(file, run)
            try:
                folder.check_file(run / file, summary.files[file])
            except DamageError:
                raise DamageError(f"{self.location}/{file} does not match its checksum") from None
        self.download(f"{name}/{MANIFEST}", run)

    def remove(self, name: str) -> None:
        reach(Point.REMOVE_MIRRORED_FILE, file=name)
        with suppress(FileNotFoundError):
            (self.location / name).remove()
        self.sizes.pop(name, None)
        if path := (self.location / name).local_path:
            with suppress(OSError):  # An empty step folder would look like a damaged checkpoint.
                os.removedirs(path.parent)
        self._on_progress()

    def prune(self, step: int) -> None:
        """Remove a checkpoint. Files that somebody else has put into it stay."""
        name = step_folder(step)
        self._remove_folder(name, [f for f in self.summary(name).files if not _is_shared(f, name)])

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


def _is_shared(file: str, folder_name: str) -> bool:
    """Frozen weights lie beside the checkpoints, and are named by their checksum."""
    return not file.startswith(f"{folder_name}/")
