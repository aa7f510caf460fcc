"""Release 0.1.0 wrote the stores in tests/released, from the `voices` beside them at 8 kHz."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import onthefly_sim as ots
from onthefly_sim.store import layout
from onthefly_sim.store.upkeep import verify

RELEASED = Path(__file__).parents[1] / "released"
VOICES = RELEASED / "voices"


@pytest.mark.parametrize(("name", "root"), [("store", None), ("index_only_store", VOICES)])
def test_a_released_store_opens_whole(name, root):
    corpus = ots.Corpus.open(RELEASED / name, root)
    (store,) = corpus.stores
    verify(store)
    assert corpus.speakers == ["ada", "ben", "cleo", "dan", "eva", "finn"]
    lines = [line.split() for line in (VOICES / "words.ctm").read_text().splitlines() if "[" not in line]
    assert store.text(range(len(store.words))) == [line[4] for line in lines]
    offsets = store.utterances[:, layout.OFFSET].repeat(store.utterances[:, layout.WORDS])
    assert (store.words[:, 0] + offsets) / 8000 == pytest.approx([float(f[2]) for f in lines], abs=2e-4)
    for row in range(len(store.utterances)):
        recording, start = store.origin(row)
        samples = store.samples(row)
        source, _ = soundfile.read(
            VOICES / f"{recording}.flac", len(samples), round(start * 8000), dtype="int16"
        )
        assert np.array_equal(samples, source)
    with pytest.raises(ots.DataError, match="did not keep vocal sounds; prepare it again"):
        _ = store.vocal_sounds


def test_preparing_it_again_adds_its_sounds_and_keeps_its_fingerprint(tmp_path):
    again = ots.Corpus.open(ots.prepare(VOICES, tmp_path / "store", sample_rate=8000, progress=False))
    assert again.fingerprint == ots.Corpus.open(RELEASED / "store").fingerprint
    assert again.stores[0].vocal_sounds.kinds == ["laughter"]
