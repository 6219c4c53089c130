"""Imported once by the fork server, so that a test's process does not spend seconds on Paddle."""

from paddlespeech_ckpt.runtime.environment import import_paddle

import_paddle()

import pytest  # noqa: E402, F401
import visualdl  # noqa: E402, F401

import paddlespeech_ckpt.recipe.job  # noqa: E402, F401
