import numpy as np

from onthefly_sim.demo import VOICES
from onthefly_sim.store import layout


def test_the_bundled_voices_are_small_and_sound_where_their_words_are(voices):
    assert sum(path.stat().st_size for path in VOICES.rglob("*") if path.is_file()) < 2_000_000
    (store,) = voices.stores
    assert (voices.num_speakers, store.header["left_out"]) == (12, {})
    for row, (first, count) in enumerate(store.utterances[:, [layout.FIRST_WORD, layout.WORDS]]):
        audio = store.samples(row)
        spoken = np.zeros(len(audio), bool)
        for start, end in store.words[first : first + count]:
            spoken[start:end] = True
        assert audio[spoken].std() > 30 * audio[~spoken].std()
