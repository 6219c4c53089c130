"""Draws runs until enough faults have struck, and compares each run with an unbroken one."""

import itertools
import random
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from paddlespeech_ckpt.terminal import print_table

from .attempts import Failure, Setup, attempt
from .faults import Fault
from .recipes import MAX_SKIPPED, write_recipe
from .runs import FaultyRun, fingerprint

_SKIPPED_BURST = range(7, 7 + MAX_SKIPPED - 1)

# A round is one run of each task: its ranks, and whether it has the burst that is skipped.
# Only a quarter have two ranks, which cost more than twice as much as one.
_ROUNDS = (
    *((1, False), (2, True), (1, True), (1, False)),
    *((1, True), (2, False), (1, False), (1, True)),
)


class Campaign:
    def __init__(self, folder: Path, tasks: Sequence[str], seed: int, device: str) -> None:
        self._device = device
        self.counts: dict[str, Counter[Fault]] = {task: Counter() for task in tasks}
        self.runs = 0
        self.failures: list[str] = []
        self._folder, self._rng = folder, random.Random(seed)
        self._recipes = {task: write_recipe(folder / task, task) for task in tasks}
        self._unbroken: dict[Setup, dict[str, object]] = {}

    @property
    def faults(self) -> int:
        return sum(counts.total() for counts in self.counts.values())

    def run(self, faults: int, most_per_run: int) -> None:
        """Go on until `faults` have struck. A run that fails a check stays on the disk."""
        for (ranks, has_burst), task in itertools.cycle(itertools.product(_ROUNDS, self._recipes)):
            if self.faults >= faults:
                return
            setup = Setup(
                recipe=self._recipes[task],
                ranks=ranks if self._device == "cpu" else 2,
                device=self._device,
                skipped_steps=_SKIPPED_BURST if has_burst else range(0),
            )
            self._run_one(task, setup, min(most_per_run, faults - self.faults))
            print(f"{self.faults} faults, {len(self.failures)} failed runs", file=sys.stderr)

    def _run_one(self, task: str, setup: Setup, wanted: int) -> None:
        expected = self._unbroken_run(setup)
        self.runs += 1
        out = self._folder / task / f"run_{self.runs}"
        has_mirror = self.runs % 5 in (2, 4)  # With a period of 5, every kind of run gets one.
        run = FaultyRun(setup, out, self._rng, self.counts[task], has_mirror)
        try:
            run.finish(wanted)
            found = fingerprint(out)
            if differing := [n for n in expected | found if expected.get(n) != found.get(n)]:
                raise Failure(f"it differs from the unbroken run in {', '.join(differing)}")
            if run.mirror and fingerprint(run.mirror.path) != found:
                raise Failure("its mirror differs from it")
        except Failure as failure:
            struck = ", ".join(fault.value for fault in run.faults)
            self.failures.append(f"{out} ({setup.ranks} rank(s); {struck}): {failure}.")
            print(self.failures[-1], file=sys.stderr)
            if not run.faults:  # trying again would fail in the same way for ever
                raise
        else:
            for path in (out, *out.parent.glob(f"{out.name}.*")):
                if path.is_dir():
                    shutil.rmtree(path)
        self.counts[task].update(run.faults)

    def _unbroken_run(self, setup: Setup) -> dict[str, object]:
        if setup not in self._unbroken:
            out = setup.recipe.with_name(f"unbroken_{len(self._unbroken)}")
            ended = attempt(setup, out)
            if set(ended.codes) != {0}:
                raise Failure(f"{out} has failed without a fault:\n{ended.output}")
            self._unbroken[setup] = fingerprint(out)
        return self._unbroken[setup]

    def print_summary(self) -> None:
        columns = list(self.counts.values())
        columns.append(sum(columns, Counter()))
        rows = [(fault.value, *(column[fault] for column in columns)) for fault in Fault]
        total = ("all", *(column.total() for column in columns))
        print_table(("fault", *self.counts, "all"), [*rows, total])
        equal = self.runs - len(self.failures)
        print(f"{equal} of {self.runs} runs passed every check and equal the unbroken run.")
        for failure in self.failures:
            print(failure)
