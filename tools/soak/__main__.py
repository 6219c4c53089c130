"""Break trainings with random faults, and check that each ends exactly like an unbroken one.

    python -m tools.soak [--faults 1000] [--seed 0] [--tasks asr tts vocoder] [--simulated]

After each fault the same `train` command is run again. It must exit with the documented code and
without a traceback, resume from the newest sound checkpoint, and report a damaged one. At the end,
the last checkpoint's tensors, the bundle's weights, the logged losses and the results must equal
those of an unbroken run, bit for bit. A NaN burst that is short enough to be skipped changes the
tensors, so such a run is compared with one that has this burst and no other fault.

Some runs have a mirror in a folder. They may lose their disk or their mirror, move between two
nodes, and meet another experiment that names the same mirror. In the end it must equal the run.

With --simulated, every run has two ranks, each on one of the tests' simulated accelerators.

The seed fixes the draws, but not the exact moments at which signals arrive.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path


def main() -> int:
    os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy is imported
    from .attempts import Failure
    from .campaign import Campaign
    from .recipes import RECIPES

    parser = argparse.ArgumentParser(
        "python -m tools.soak", description="Break trainings with random faults."
    )
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--most-per-run", type=int, default=30, metavar="FAULTS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tasks", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--simulated", action="store_true", help="on two simulated devices")
    arguments = parser.parse_args()
    if arguments.most_per_run < 1:
        parser.error("--most-per-run must be at least 1")

    device = "cpu"
    if arguments.simulated:
        from tests.support.device import environment

        device = "npu"
        os.environ.update(environment(device))

    folder, started = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    campaign = Campaign(folder, list(dict.fromkeys(arguments.tasks)), arguments.seed, device)
    try:
        campaign.run(arguments.faults, arguments.most_per_run)
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    finally:
        campaign.print_summary()
        print(f"It took {time.monotonic() - started:.0f} s.")
    if campaign.failures:
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
