"""These tests compare with PaddleSpeech's own classes. Run them with `unshare -n`."""

import socket

import paddle
import pytest

from tools.benchmarks.parts.stopwatch import repair_for_paddle_3


@pytest.fixture(scope="session", autouse=True)
def _paddlespeech_can_be_imported(tmp_path_factory):
    """Import PaddleSpeech inside a test or a fixture, so that this has run before."""
    if {name for _, name in socket.if_nameindex()} - {"lo"}:
        pytest.fail("importing PaddleSpeech installs packages. Run these tests under unshare -n.")
    repair_for_paddle_3(paddle)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_RETRIES", "0")  # Otherwise its import waits for the missing network.
        patch.chdir(tmp_path_factory.mktemp("logs"))  # It writes exp/log where it runs.
        yield
