import threading

import numpy as np

from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.retention import Retention
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.checkpoint.writer import Writer


def test_a_commit_is_complete_before_the_next_is_accepted(out):
    store = Store(out)
    writer = Writer(store, Retention())
    with store.owned():
        for step in range(1, 6):
            writer.submit(Checkpoint.of(Record(step, 0), {"values": np.zeros(100_000)}))
            writing = [t for t in threading.enumerate() if t.name.startswith("checkpoint-writer")]
            assert len(writing) <= 1
            assert len(store.folders()) >= step - 1
        writer.wait()
    assert [record.iteration for record in store.records()] == [1, 2, 3, 4, 5]
