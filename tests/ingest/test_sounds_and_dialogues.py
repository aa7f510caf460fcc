import json

import numpy as np
import pytest

from onthefly_sim import ConfigError, DataError
from onthefly_sim.ingest.alignment import sound_kind
from onthefly_sim.io.audio_buffer import PADDING
from onthefly_sim.store.upkeep import verify

MARKED = [(0.3, 0.6, "one"), (0.7, 1.0, "[LAUGHS]"), (1.5, 1.9, "two"), (2.0, 2.2, "<breath>")]


def read(store, start, length):
    out = np.empty(length, np.int16)
    store.buffer.read_into(out, np.array([[start, 0, length]]))
    return out


@pytest.mark.parametrize("index_only", [False, True])
def test_marks_are_kept_as_sounds_with_their_own_audio(shop, index_only):
    audio = shop.sound(MARKED[::2]) + 0.5 * shop.sound(MARKED[1::2], pitch=1000)
    for name, gain in (("bob", 1), ("ann", 0.1)):
        shop.audio(f"{name}/{name}1.wav", gain * audio)
        shop.text(f"{name}/{name}1.ctm", shop.ctm_lines(f"{name}1", MARKED))
    store = shop.prepare(index_only=index_only)
    sounds = store.vocal_sounds
    assert [sounds.kinds[kind] for kind in sounds.kind] == ["laughter", "breath"] * 2
    assert store.speakers.take(sounds.speaker) == ["ann", "ann", "bob", "bob"]
    assert sounds.speaker_first.tolist() == [0, 2, 4]
    assert sounds.level / sounds.speech_level == pytest.approx([0.5] * 4, rel=0.02)
    heard = read(store, sounds.start[2] - PADDING, sounds.length[2] + 2 * PADDING)
    assert np.abs(heard - np.pad(audio[11200:16000], PADDING) * 32768).max() < 1.5
    assert [word[2] for word in shop.spoken(store)["ann"]] == ["one", "two"]
    verify(store)


def test_a_sound_that_speech_reaches_into_is_not_kept(shop):
    shop.audio("call.wav", shop.sound(MARKED))
    shop.text("call.TextGrid", shop.textgrid({"ann": MARKED, "bob": [(0.9, 1.2, "hm")]}))
    assert shop.prepare().vocal_sounds.kinds == ["breath"]


def test_marks_that_may_be_speech_are_no_sounds():
    speech = ["[inaudible]", "<SPOKEN_NOISE>", "(maybe)", "[laughter-yes]", "<foreign>", "...", "[?]"]
    assert not any(map(sound_kind, speech))
    assert list(map(sound_kind, ["{COUGH}", "++NOISE++", "(laughs)"])) == ["cough", "noise", "laughter"]


def test_a_store_without_them_says_how_to_get_them(shop):
    shop.speakers(2)
    store = shop.prepare()
    assert not store.has_vocal_sounds and not store.has_dialogues
    with pytest.raises(DataError, match=r"no vocal sounds.*\[laughter\]"):
        _ = store.vocal_sounds
    with pytest.raises(DataError, match=r"no dialogues.*--dialogues"):
        _ = store.dialogues


def played(shop, store):
    """Each dialogue's utterances, as their first words."""
    dialogues, utterances = store.dialogues, shop.utterances(store)
    return {
        dialogues.names[d]: [utterances[row][3][0][2] for row in dialogues.rows[first:stop]]
        for d, (first, stop) in enumerate(zip(dialogues.first, dialogues.first[1:], strict=False))
    }


def test_calls_and_headsets_are_dialogues_in_order_of_time(shop):
    sides = {"A": [(2.0, 2.5, "second"), (6.0, 6.5, "fourth")], "B": [(1, 1.5, "first"), (4, 4.5, "third")]}
    shop.audio("call.wav", np.stack([shop.sound(words, seconds=7) for words in sides.values()], 1))
    shop.text("call.ctm", "".join(shop.ctm_lines("call", words, side) for side, words in sides.items()))
    for side, words in sides.items():
        shop.audio(f"meeting.headset{side}.wav", shop.sound(words, seconds=7))
        shop.text(f"{side}.ctm", shop.ctm_lines(f"meeting.headset{side}", words))
    order = ["first", "second", "third", "fourth"]
    assert played(shop, shop.prepare(speakers="file")) == {"call": order}
    store = shop.prepare(speakers="file", dialogues=r"(.+)\.headset")
    assert played(shop, store) == {"call": order, "meeting": order}
    with pytest.raises(ConfigError, match="second group gives the order"):
        shop.prepare(speakers="file", dialogues=r"(.+)\.headset(.)")


def test_scripts_keep_the_order_of_their_lines(shop):
    lines = []
    for order, speaker in ((10, "ann"), (2, "bob"), (1, "ann")):
        path = shop.audio(f"{speaker}/d7_{order}.wav")
        shop.text(f"{order}.ctm", shop.ctm_lines(f"d7_{order}", [(0.3, 0.6, f"line{order}")]))
        line = {"audio_filepath": str(path), "words": ["", f"line{order}"], "alignments": [0.3, 0.6]}
        lines.append(json.dumps(line | {"speaker_id": speaker, "dialogue": "d7", "order": order}))
    expected = {"d7": ["line1", "line2", "line10"]}
    assert played(shop, shop.prepare(dialogues=r"(d\d+)_(\d+)$")) == expected
    assert played(shop, shop.prepare(shop.text("manifest.json", "\n".join(lines)))) == expected
