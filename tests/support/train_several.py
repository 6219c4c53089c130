"""A script for the launcher, which runs several trainings in each of its processes."""

import sys

from paddlespeech_ckpt.cli.self_test import worker

worker.main(sys.argv[1:])
