"""Who may change a mirror.

A mirror holds one run, and its owner is the folder that claimed it last. Another folder may take
it over if it is empty or holds the same run, and if its command sets the same keys.
"""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError, abridge
from ...storage import StoreError
from .contents import Contents
from .lineage import LINEAGE, Keys, Lineage, Start

_CURE = (
    "For a new experiment, choose another checkpoint.mirror, or set it to null. To go on with the "
    "mirror's run, pass --take-over-mirror."
)


class NotOurMirror(InputError):
    """The mirror holds something that this run must not overwrite."""


class MirrorGone(StoreError):
    """A mirror that held the run is now empty, as a folder is when its disk is not mounted."""


@dataclass(frozen=True)
class Claim:
    """What a command that wants the mirror says of itself."""

    run: Path
    keys: Keys
    is_forced: bool = False  # --take-over-mirror
    keys_if_unrecorded: Keys | None = None  # the mirror's, if its lineage has none
    migrate: Callable[[Keys], Keys] = lambda keys: keys  # from an earlier release's to today's

    def check(self, mirror: Contents, has_trained: bool) -> None:
        """Raise unless this command may use the mirror. Nothing is changed.

        Args:
            mirror: Freshly read.
            has_trained: Whether the run's folder has checkpoints of its own.
        """
        own = Lineage.of_run(self.run)
        theirs = mirror.lineage
        if not theirs.starts:
            self._check_unused(mirror, own)
        elif has_trained and not theirs.is_same_run(own):
            raise NotOurMirror(
                f"{mirror.location} is the mirror of another run. Choose another "
                "checkpoint.mirror for this run, or an empty --out to resume that one."
            )
        elif not (self.is_forced or self._is_owner(mirror, own)):
            self._check_keys(mirror)

    def begin_run(self, mirror: Contents, data: str) -> None:
        """Claim the mirror for a run that has no checkpoint on either side.

        The same command on the same data is the same run, whichever node it was started on before.
        Anything else becomes a new run, so that the folders of the earlier one never take its
        checkpoints.

        Args:
            mirror: Freshly read.
            data: A checksum of the training and dev data.
        """
        self.check(mirror, has_trained=False)
        if mirror.steps():
            raise NotOurMirror(
                f"another process has begun to fill {mirror.location}. If that is a second "
                "experiment, give each its own checkpoint.mirror."
            )
        theirs = mirror.lineage
        is_allowed = self.is_forced or self._is_owner(mirror, Lineage.of_run(self.run))
        if theirs.data not in (None, data) and not is_allowed:
            raise NotOurMirror(f"{mirror.location} is the mirror of a run on other data. {_CURE}")
        is_same_run = theirs.keys and theirs.keys.values == self.keys.values and theirs.data == data
        earlier = theirs if is_same_run else Lineage(data=data)
        lineage = self.signed(earlier.followed_by([Start(step=0)]), mirror)
        mirror.write_lineage(lineage)
        lineage.save_in(self.run)

    def signed(self, lineage: Lineage, mirror: Contents) -> Lineage:
        """`lineage` as it is once this command owns `mirror`."""
        return dataclasses.replace(
            lineage,
            keys=self.keys,
            folder=os.path.realpath(self.run),
            mirrors=tuple(dict.fromkeys((*lineage.mirrors, str(mirror.location)))),
        )

    def _check_unused(self, mirror: Contents, own: Lineage) -> None:
        if found := mirror.files_of_a_run():
            raise NotOurMirror(
                f"{mirror.location} has no {LINEAGE}, so it is no mirror, but it holds {found[0]}. "
                "Choose an unused place for checkpoint.mirror."
            )
        if str(mirror.location) in own.mirrors and not self.is_forced:
            raise MirrorGone(
                f"{mirror.location} held this run and is now gone. Mount its disk, or pass "
                "--take-over-mirror to fill it again"
            )

    def _is_owner(self, mirror: Contents, own: Lineage) -> bool:
        theirs = mirror.lineage
        if theirs.starts_unknown_to(own):
            return False
        # A copy of the owner's folder knows the same starts. Only a moved folder is the owner.
        is_copy = (
            theirs.folder not in (None, os.path.realpath(self.run))
            and str(mirror.location) in theirs.mirrors
            and os.path.exists(f"{theirs.folder}/{LINEAGE}")
        )
        return not is_copy

    def _check_keys(self, mirror: Contents) -> None:
        stored = mirror.lineage.keys or self.keys_if_unrecorded
        if stored is None:
            if not mirror.steps():
                return
            raise NotOurMirror(f"{mirror.location} does not record its run's keys. {_CURE}")
        if changes := self.migrate(stored).changes_to(self.keys):
            raise NotOurMirror(
                f"{mirror.location} is the mirror of a run with other keys: {abridge(changes)}. "
                f"{_CURE}"
            )
