import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.generated_store import generate_store
from onthefly_sim import DataError
from onthefly_sim.io.audio_buffer import PADDING
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store
from onthefly_sim.store.upkeep import verify


@pytest.fixture
def path(tmp_path):
    return generate_store(tmp_path / "store", speakers=2, seconds_per_speaker=20)


def test_generated_audio_sounds_during_words_and_nowhere_else(path):
    store = Store(path)
    buffer, spoken = store.buffer.samples, np.zeros(len(store.buffer.samples), bool)
    starts = store.utterances[:, layout.BUFFER_START]
    for start, end in store.words + starts.repeat(store.utterances[:, layout.WORDS])[:, None]:
        spoken[start:end] = True
        assert buffer[start:end].std() > 300
    assert not buffer[~spoken].any()
    assert set(np.r_[starts, len(buffer)] - np.r_[0, starts + store.utterances[:, layout.SAMPLES]]) == {
        PADDING
    }


@pytest.mark.parametrize("name", ["audio.bin", "words.bin", "text_utf8.bin", "store.json"])
def test_a_truncated_store_is_refused(path, name):
    (path / name).write_bytes((path / name).read_bytes()[:-8])
    with pytest.raises(DataError, match=rf"truncated.*{name}.*prepare"):
        Store(path)


def test_a_newer_store_is_neither_read_nor_replaced(path):
    (path / "store.json").write_text(json.dumps(Store(path).header | {"version": 2}))
    with pytest.raises(DataError, match=r"version 2.*upgrade"):
        Store(path)
    with pytest.raises(DataError, match="left as it is"):
        generate_store(path)


@pytest.mark.parametrize("name", ["audio.bin", "level.bin"])
def test_verify_finds_one_changed_bit(path, name):
    verify(Store(path))
    data = bytearray((path / name).read_bytes())
    data[len(data) // 4] ^= 1
    (path / name).write_bytes(data)
    with pytest.raises(DataError, match="has changed"):
        verify(Store(path))


def test_a_replaced_store_is_never_mixed_with_its_successor(path):
    store = Store(path)
    samples, pickled = store.samples(0), pickle.dumps(store)
    generate_store(path, speakers=2, seconds_per_speaker=20, seed=1)
    assert np.array_equal(store.samples(0), samples)
    with pytest.raises(DataError, match="replaced"):
        pickle.loads(pickled)


def test_making_and_opening_a_store_loads_no_audio_library(tmp_path):
    script = """
import sys
from onthefly_sim import Corpus
from benchmarks.generated_store import generate_store
Corpus.open(generate_store(sys.argv[1], 2, 5)).speakers
assert not {"lhotse", "soundfile", "soxr", "torch", "praatio"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "store"]).returncode == 0
