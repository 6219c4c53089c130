"""The faults that only a run with a mirror can meet. They strike between two attempts."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from paddlespeech_ckpt.checkpoint.mirror.lineage import LINEAGE
from paddlespeech_ckpt.checkpoint.store import Store

from .attempts import Failure, Setup, attempt
from .faults import Fault


class MirrorFaults:
    """`path` is the mirror of the run in `out`, and `setup` trains with it."""

    FAULTS = (Fault.OTHER_NODE, Fault.RIVAL_RUN, Fault.LOST_DISK, Fault.MIRROR_OUTAGE)

    def __init__(self, setup: Setup, out: Path) -> None:
        self.path = out.with_suffix(".mirror")
        self._out = out
        self._unmounted = out.with_suffix(".unmounted")
        self._other_disk = out.with_suffix(".other_node")
        self._usual = self._variant(setup, "usual", timeout="5 seconds")
        self._impatient = self._variant(setup, "impatient", timeout="0.2 seconds")
        self._rival = self._variant(setup, "rival", timeout="5 seconds", optimizer={"lr": 1e-5})

    @property
    def is_down(self) -> bool:
        return self._unmounted.exists()

    @property
    def setup(self) -> Setup:
        return self._impatient if self.is_down else self._usual

    def steps(self) -> list[int]:
        """The checkpoints that the run can fetch now."""
        return [record.iteration for record in Store(self.path).records()]

    def can_strike(self, fault: Fault) -> bool:
        if fault is Fault.MIRROR_OUTAGE:  # Without a checkpoint, a run waits for its mirror.
            return (self.path / LINEAGE).exists() and bool(Store(self._out).folders())
        if fault is Fault.RIVAL_RUN:
            return (self.path / LINEAGE).exists()
        return self._out.exists()

    def strike(self, fault: Fault) -> None:
        match fault:
            case Fault.LOST_DISK:
                shutil.rmtree(self._out)
                shutil.rmtree(self._usual.cache, ignore_errors=True)
            case Fault.MIRROR_OUTAGE:
                self.path.rename(self._unmounted)
            case Fault.OTHER_NODE:
                self._swap_disks()
            case Fault.RIVAL_RUN:
                self._start_rival()

    def end_outage(self) -> None:
        if self.is_down:
            if self.path.exists():
                raise Failure("the mirror was made again while its disk was not mounted")
            self._unmounted.rename(self.path)

    def _swap_disks(self) -> None:
        """The job moves to the second of two nodes, or back. Each keeps what it has."""
        leaving = self._out.rename(self._out.with_suffix(".leaving"))
        if self._other_disk.exists():
            self._other_disk.rename(self._out)
        leaving.rename(self._other_disk)

    def _start_rival(self) -> None:
        before = _files_in(self.path)
        out = self._out.with_suffix(".rival")
        ended = attempt(self._rival, out)
        if set(ended.codes) != {2} or "optimizer.lr was" not in ended.output:
            raise Failure(f"another experiment was not refused the mirror:\n{ended.output}")
        if _files_in(self.path) != before or Store(out).folders():
            raise Failure("a refused experiment has changed the mirror, or has its checkpoints")

    def _variant(self, setup: Setup, name: str, timeout: str, **sections: Any) -> Setup:
        keys = {"mirror": str(self.path), "mirror_timeout": timeout}
        recipe = self._out.with_suffix(f".{name}.yaml")
        recipe.write_text(json.dumps({"extends": str(setup.recipe), "checkpoint": keys} | sections))
        return dataclasses.replace(setup, recipe=recipe)


def _files_in(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
