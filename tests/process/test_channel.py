import socket

import numpy as np
import pytest

from paddlespeech_ckpt.process.channel import Channel


def test_memory_is_used_again_only_when_no_array_needs_it():
    sender, receiver = map(Channel, socket.socketpair())

    def passed(value, size=100_000):
        sender.send({"rows": np.full((size, 2), value)})
        return receiver.receive()["rows"]

    kept = passed(1)[5:, 1]
    address = passed(2).ctypes.data
    assert passed(3, 90_000).ctypes.data == address
    larger = passed(4, 1_000_000)
    sender.close()
    with pytest.raises(EOFError):
        receiver.receive()
    receiver.close()
    assert (set(kept), larger.sum()) == ({1}, 8_000_000)
