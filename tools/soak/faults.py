"""The faults. Each is real, except that a NaN is put into the loss."""

import os
import random
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path


class Fault(Enum):
    KILL = "kill"
    SIGNAL = "signal"
    FULL_DISK = "full disk"
    DAMAGED_CHECKPOINT = "damaged checkpoint"
    DAMAGED_CACHE = "damaged cache"
    LOST_DISK = "lost disk"  # The run's folder and the cache are gone, and its mirror is left.
    MIRROR_OUTAGE = "mirror outage"  # Its disk is not mounted for one attempt.
    OTHER_NODE = "other node"  # The run goes on from another disk, which is empty or behind.
    RIVAL_RUN = "rival run"  # Another experiment names the same mirror.
    LOST_RANK = "lost rank"
    FATAL_NAN_BURST = "NaN burst, fatal"
    SKIPPED_NAN_BURST = "NaN burst, skipped"


@dataclass(frozen=True)
class Strike:
    """A fault that strikes one rank of a training process, as a step begins or soon after."""

    fault: Fault
    step: int
    rank: int
    seed: int

    def carry_out(self, cache: Path, step_seconds: float, record: Callable[[], None]) -> None:
        """Run inside the training process. `record` is called when the fault really strikes."""
        rng = random.Random(self.seed)

        def send(number: int) -> None:
            record()
            os.kill(os.getpid(), number)

        if self.fault in (Fault.KILL, Fault.LOST_RANK, Fault.SIGNAL):
            stops = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
            number = rng.choice(stops) if self.fault is Fault.SIGNAL else signal.SIGKILL
            timer = threading.Timer(rng.uniform(0, step_seconds), send, [number])
            timer.daemon = True
            timer.start()
            return
        record()
        if self.fault is Fault.FULL_DISK:
            # From now on the kernel refuses to let a file grow past a size below any checkpoint's.
            size = rng.choice([0, rng.randrange(4096)])
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        elif self.fault is Fault.DAMAGED_CACHE:
            shards = sorted(cache.rglob("[!.]*.safetensors"))
            for shard in rng.sample(shards, (len(shards) + 1) // 2):
                with suppress(FileNotFoundError):  # the run itself deletes damaged shards
                    damage(shard, rng)


def damage(path: Path, rng: random.Random) -> None:
    """Flip a bit of a file, zero a block of it, truncate it or delete it."""
    content = bytearray(path.read_bytes())
    # Zeroing zeros would be no damage, and neither would cutting the white space after JSON.
    at = rng.choice([n for n, byte in enumerate(content[:-1]) if byte not in b"\0 \n"] or [0])
    match rng.choice(["flip", "zero", "truncate", "delete"]):
        case "flip":
            content[at] ^= 1 << rng.randrange(8)
        case "zero":
            content[at : at + 512] = bytes(len(content[at : at + 512]))
        case "truncate":
            del content[at:]
        case "delete":
            path.unlink()
            return
    path.write_bytes(content)
