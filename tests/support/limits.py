"""Runs the command in a child process that the system stops if it takes too much."""

import os
import resource
import subprocess
import sys

from tests.support.processes import PATIENCE


def run_capped(
    *cli_arguments: object, memory_mb: int = 1000, cpu_seconds: int = 30
) -> subprocess.CompletedProcess[str]:
    """Run the command with a cap on its memory and CPU time, and return its output as text.

    Above `memory_mb` an allocation fails. Above `cpu_seconds` the process is killed, so its
    return code is negative. A busy machine changes neither.
    """

    def cap() -> None:
        # RLIMIT_AS would also count the libraries, and addresses that are only reserved.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # Each thread of a maths library takes memory, so the need would depend on the machine.
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        [sys.executable, "-m", "paddlespeech_ckpt", *map(str, cli_arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | one_thread,
        preexec_fn=cap,
        timeout=PATIENCE + 10 * cpu_seconds,
    )
