"""One run from its start to its end, restarted after each fault, with the checks on the way."""

import json
import random
import signal
from collections import Counter
from pathlib import Path

from paddlespeech_ckpt.checkpoint.store import ABANDONED, Store, step_of
from paddlespeech_ckpt.errors import EXIT_RESUMABLE

from .attempts import Attempt, Failure, Setup, attempt
from .faults import Fault, Strike, damage
from .mirrors import MirrorFaults
from .recipes import MAX_SKIPPED, STEPS

_ENDINGS = (Fault.KILL, Fault.SIGNAL, Fault.FULL_DISK, Fault.FATAL_NAN_BURST)
_MAX_STEPS_BEFORE_A_FAULT = 4


class FaultyRun:
    """`faults` lists those that have struck so far.

    A run with a mirror meets the `MirrorFaults`. The others may get a damaged checkpoint, which a
    mirror would mend.
    """

    def __init__(
        self, setup: Setup, out: Path, rng: random.Random, so_far: Counter[Fault], has_mirror: bool
    ) -> None:
        self.mirror = MirrorFaults(setup, out) if has_mirror else None
        self.faults = [Fault.SKIPPED_NAN_BURST] if setup.skipped_steps else []
        self._setup, self._out, self._rng, self._so_far = setup, out, rng, so_far
        # After a burst, a run is trusted again once it has taken as many normal steps.
        burst = setup.skipped_steps
        self._suspect = range(burst.start, burst.stop + len(burst) - 1)

    def finish(self, wanted: int) -> None:
        """Train to the end through at most `wanted` faults. Raises Failure."""
        while not (self._out / "results.json").exists():
            damaged = None
            if self.mirror:
                self._strike_around(self.mirror, wanted)
            elif len(self.faults) < wanted:
                damaged = self._damage_checkpoint()
            allowed = self._resume_steps(damaged)
            strikes = self._draw(max(allowed))[: max(0, wanted - len(self.faults))]
            ended = attempt(self.mirror.setup if self.mirror else self._setup, self._out, strikes)
            self.faults += [strike.fault for strike in ended.struck]
            try:
                self._check_exit(ended)
                self._check_progress(ended, allowed, damaged)
            except Failure as failure:
                with self._out.with_suffix(".log").open("w") as log:
                    log.write(ended.output)
                raise Failure(f"{failure}, after {strikes}. See {log.name}") from None
        if self.mirror and self.mirror.is_down:  # The same command sends what is missing.
            self.mirror.end_outage()
            self._check_exit(attempt(self.mirror.setup, self._out))

    def _resume_steps(self, damaged: Path | None = None) -> set[int]:
        """The steps that the next attempt may resume from.

        That is the further of the run and its mirror, unless one of them has gone back on purpose.
        """
        own = [step_of(path) for path in Store(self._out).folders() if path != damaged]
        copies = {self._out: max(own, default=0)}
        if self.mirror:
            copies[self.mirror.path] = max(self._mirrored_steps(), default=0)
        gone_back = [
            step for copy, step in copies.items() if any(copy.glob(f"checkpoints/{ABANDONED}_*"))
        ]
        return {self._healthy(step) for step in (max(copies.values()), *gone_back)}

    def _is_mirror_up(self) -> bool:
        return self.mirror is not None and not self.mirror.is_down

    def _mirrored_steps(self) -> list[int]:
        return self.mirror.steps() if self.mirror else []

    def _healthy(self, step: int) -> int:
        """The weights just before a burst gave its first NaN, so they are not trusted either."""
        return self._suspect.start - 2 if step in self._suspect else step

    def _is_due(self, fault: Fault) -> bool:
        """Damage needs no restart of its own. It is drawn as often as the average ending."""
        counts = self._so_far + Counter(self.faults)
        mean = sum(counts[ending] for ending in _ENDINGS) / len(_ENDINGS)
        return counts[fault] <= mean and self._rng.random() < 0.5

    def _strike_around(self, mirror: MirrorFaults, wanted: int) -> None:
        mirror.end_outage()
        for fault in mirror.FAULTS:
            if len(self.faults) < wanted and mirror.can_strike(fault) and self._is_due(fault):
                self.faults.append(fault)
                mirror.strike(fault)

    def _damage_checkpoint(self) -> Path | None:
        """Damage a file of the checkpoint to resume from, if there is one to fall back on."""
        folders = Store(self._out).folders()
        trusted = [path for path in folders if step_of(path) not in self._suspect]
        if len(trusted) < 2 or trusted[-1] != folders[-1]:
            return None
        if not self._is_due(Fault.DAMAGED_CHECKPOINT):
            return None
        files = sorted(path for path in folders[-1].iterdir() if path.stat().st_size)
        damage(self._rng.choice(files), self._rng)
        self.faults.append(Fault.DAMAGED_CHECKPOINT)
        return folders[-1]

    def _draw(self, saved: int) -> list[Strike]:
        """Draw the fault that ends the next attempt, and perhaps damage to the cache before it."""
        rng, ranks = self._rng, self._setup.ranks
        fault = Fault.LOST_RANK if ranks > 1 and rng.random() < 0.7 else rng.choice(_ENDINGS)
        if ranks > 1 and fault is Fault.KILL:
            fault = Fault.LOST_RANK
        step = saved + rng.randint(1, _MAX_STEPS_BEFORE_A_FAULT)
        if step in self._suspect and rng.random() < 0.5:
            step += len(self._suspect) + 2  # or the run would never get past the burst
        if step > STEPS - (MAX_SKIPPED - 1 if fault is Fault.FATAL_NAN_BURST else 0):
            return []  # too few steps are left for this fault
        # Only rank zero writes, and only it has a microbatch in every step.
        rank = 0 if fault in (Fault.FULL_DISK, Fault.FATAL_NAN_BURST) else rng.randrange(ranks)
        strikes = [Strike(fault, step, rank, rng.getrandbits(32))]
        if self._is_due(Fault.DAMAGED_CACHE):
            strikes.insert(0, Strike(Fault.DAMAGED_CACHE, saved + 1, 0, rng.getrandbits(32)))
        return strikes

    def _check_exit(self, ended: Attempt) -> None:
        is_finished = (self._out / "results.json").exists()
        allowed = {0} if is_finished else set()
        for strike in ended.struck:
            if strike.fault in (Fault.KILL, Fault.LOST_RANK):
                allowed |= {-signal.SIGKILL, 1} if self._setup.ranks > 1 else {-signal.SIGKILL}
            elif strike.fault is Fault.SIGNAL:
                allowed.add(EXIT_RESUMABLE)
            elif strike.fault in (Fault.FULL_DISK, Fault.FATAL_NAN_BURST):
                allowed = {1}
        if not allowed.issuperset(ended.codes):
            raise Failure(f"the exit codes are {ended.codes}")
        if "Traceback" in ended.output:
            raise Failure("a traceback was printed")

    def _check_progress(self, ended: Attempt, allowed: set[int], damaged: Path | None) -> None:
        saved = min(allowed)
        starts = {step + 1 if step < STEPS else 0 for step in allowed}
        if any(step + 2 in self._suspect for step in allowed):
            starts.add(self._suspect.start)  # the step before the burst may have proved healthy
        if ended.first_step not in starts:
            raise Failure(f"step {saved} was saved, but training began at {ended.first_step}")
        if ("damaged checkpoint" in ended.output) != bool(damaged):
            raise Failure(f"{damaged} was not reported" if damaged else "a checkpoint is damaged")
        reached = saved
        for strike in ended.struck:
            if strike.fault is Fault.SIGNAL:  # the step is finished and saved
                reached = strike.step
                if self._is_mirror_up() and max(self._mirrored_steps(), default=0) < reached:
                    raise Failure(f"step {reached} was not sent to the mirror before the stop")
            elif strike.fault is Fault.FATAL_NAN_BURST:  # the weights before it are given up
                reached = saved - 1
        least = min(map(self._healthy, range(reached, STEPS + 1)))
        if (newest := max(self._resume_steps())) < least:
            raise Failure(f"step {least} should be saved, but the newest is {newest}")


def fingerprint(out: Path) -> dict[str, object]:
    """What a finished run must share with an unbroken one, bit for bit."""
    last = Store(out).folders()[-1]
    files = [*last.glob("*.safetensors"), out / "model/weights.safetensors", out / "results.json"]
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    losses = [(row["step"], repr(row.get("train/loss"))) for row in rows]
    return {str(path.relative_to(out)): path.read_bytes() for path in files} | {"losses": losses}
