import pickle

import numpy as np
import pytest

from onthefly_sim.io import audio_buffer as buffer


@pytest.mark.parametrize("large_from", [0, 2**40], ids=["read", "mapped"])
def test_small_and_large_buffers_give_the_same_stretches(tmp_path, monkeypatch, large_from):
    monkeypatch.setattr(buffer, "LARGE_BUFFER_BYTES", large_from)
    np.arange(10_000, dtype="<i2").tofile(tmp_path / "audio")
    out = np.zeros(7, np.int16)
    copy = pickle.loads(pickle.dumps(buffer.MappedBuffer(tmp_path / "audio", 16000)))
    copy.read_into(out, np.array([[9997, 0, 3], [5, 4, 2]]))
    assert out.tolist() == [9997, 9998, 9999, 0, 5, 6, 0]
