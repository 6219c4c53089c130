"""These tests compare with PaddleSpeech's own classes. Run them with `unshare -n`."""

import os
import socket

import paddle
import pytest

from tools.benchmarks.stopwatch import repair_for_paddle_3


@pytest.fixture(scope="session", autouse=True)
def _paddlespeech_can_be_imported():
    """Import PaddleSpeech inside a test or a fixture, so that this has run before."""
    if {name for _, name in socket.if_nameindex()} - {"lo"}:
        pytest.fail("importing PaddleSpeech installs packages. Run these tests under unshare -n.")
    os.environ["PIP_RETRIES"] = "0"  # or its import waits for the missing network
    repair_for_paddle_3(paddle)
