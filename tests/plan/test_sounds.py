"""Breaths and laughter. Speech is a 500 Hz tone here, and each speaker's sound has a pitch of its own."""

import numpy as np
import pytest
import soundfile
import torch
from scipy.ndimage import maximum_filter1d
from scipy.signal import fftconvolve

import onthefly_sim as ots
from onthefly_sim.store.publish import claim, draft_of
from onthefly_sim.store.writer import StoredUtterance, StoreWriter, VocalSound
from tests.support import FEW_ROOMS, activity, decibels, render

LAUGH_HZ = {"a": 2000, "b": 3000, "c": None}
DRY = {"duration": 30, "speakers": 3, "stems": True, "noise_floor_db": None, "silence": 0.4}
DRY["levels"] = {"session_db": -30, "speaker_db": 0, "turn_db": 0}


def tone(hertz, samples, rms=0.05):
    return np.rint(32768 * rms * np.sqrt(2) * np.sin(np.arange(samples) * np.pi * hertz / 8000)).astype(
        np.int16
    )


def pitch(signal):
    return np.abs(np.fft.rfft(signal, 16000)).argmax()


@pytest.fixture(scope="module")
def laughing(tmp_path_factory):
    path, words = (
        tmp_path_factory.mktemp("laughing") / "store",
        np.arange(800, 40000, 4000)[:, None] + [0, 3600],
    )
    with claim(path), draft_of(path) as draft, StoreWriter(draft, 16000) as writer:
        for name, hertz in [*LAUGH_HZ.items()] * 12:
            sounds = [VocalSound("laughter", tone(hertz, 12000, 0.025), 0.025)] if hertz else []
            writer.begin_recording(name)
            writer.add(
                StoredUtterance(name, tone(500, 42000), words, ["la"] * len(words), 0.05, sounds=sounds)
            )
        writer.finish()
    return ots.Corpus.open(path)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_marked_sounds_are_the_speakers_own_at_their_level_and_stay_out_of_stems_and_labels(laughing, device):
    sounds = {"laughter": {"per_minute": 6, "level_db": 0, "label": "target"}}
    (_, plain), (made, batch) = (render(laughing, 4, device, sounds=one, **DRY) for one in (None, sounds))
    assert torch.equal(batch.targets, plain.targets)
    assert torch.equal(batch.stems, plain.stems)
    alone = 0
    for session, noise in zip(made, batch.noise.numpy(), strict=True):
        sounding = np.zeros(session.length, int)
        for column, start, end in session.sound_timeline("laughter"):
            sounding[start:end] += 1
            assert not activity(session)[column, start + 1600 : end - 1600].any()
        assert not noise[sounding == 0].any()
        for column, start, end in session.sound_timeline("laughter"):
            if sounding[start:end].max() == 1:
                assert pitch(noise[start:end]) == LAUGH_HZ[session.speakers[column]]
                assert decibels(noise[start:end]) == pytest.approx(-36, abs=0.2)
                alone += 1
    assert alone > 5


def test_sounds_labelled_as_speech_replace_words_inside_the_same_labels(laughing):
    sounds = {"laughter": {"per_minute": 10, "label": "speech"}}
    (before, plain), (made, batch) = (render(laughing, 6, sounds=one, **DRY) for one in (None, sounds))
    assert torch.equal(batch.targets, plain.targets)
    assert not batch.noise.any()
    assert sum(len(session.sound_timeline("laughter")) for session in made) > 5
    for whole, session, stems in zip(before, made, batch.stems.numpy(), strict=True):
        assert not stems[~maximum_filter1d(activity(session), 321, axis=1)].any()
        for word in whole.words:
            heard = stems[
                session.speakers.index(word.speaker), round(word.start * 16000) : round(word.end * 16000)
            ]
            assert pitch(heard) == (500 if word in session.words else LAUGH_HZ[word.speaker])


def test_a_sound_from_a_folder_comes_before_turns_from_where_its_speaker_is(laughing, tmp_path):
    soundfile.write(tmp_path / "gasp.wav", tone(4000, 3200) + tone(1234, 3200), 16000)
    settings = DRY | {
        "speakers": 1,
        "sounds": {"gasp": {"source": tmp_path, "before_turns": 1, "per_minute": 0}},
    }
    _, dry = render(laughing, 1, **settings)
    (session,), wet = render(laughing, 1, reverb=FEW_ROOMS, **settings)
    gasps = session.sound_timeline("gasp")
    pauses = session.timeline.start[1:] - session.timeline.end[:-1]
    assert len(gasps) >= (pauses > 0.38 * 16000).sum() > 3
    assert (
        session.timeline.start[session.timeline.start.searchsorted(gasps.end)] - gasps.end
    ).max() < 0.17 * 16000
    expected = fftconvolve(dry.noise[0], session.room.responses[0, 0])[session.room.lead :][: session.length]
    np.testing.assert_allclose(wet.noise[0], expected, atol=1e-5)


def test_sounds_pass_through_their_speakers_effects(laughing):
    settings = DRY | {"sounds": {"laughter": {"per_minute": 6}}, "effects": {"speech": ["drift"]}}
    line = {"speech": ["drift", {"effect": "telephone", "high_hz": 1500}]}
    wide, narrow = (render(laughing, 2, **settings | changes)[1] for changes in ({}, {"effects": line}))
    assert decibels(narrow.noise) < decibels(wide.noise) - 30
    assert decibels(narrow.stems) == pytest.approx(decibels(wide.stems), abs=0.3)


def test_asking_for_stems_changes_no_audio(corpus):
    sounds = {"breath": {"source": "generated:breaths", "before_turns": 0.5, "per_minute": 10}}
    settings = {
        "duration": 10,
        "sounds": sounds,
        "noise": {"prob": 1},
        "reverb": FEW_ROOMS,
        "speed": [0.9, 1],
    }
    settings["effects"] = {"speaker": [{"effect": "drift", "prob": 0.5}, "equaliser"]}
    without, with_stems = (render(corpus, 3, stems=stems, **settings)[1].audio for stems in (False, True))
    torch.testing.assert_close(without, with_stems, atol=1e-5, rtol=0)


def test_a_corpus_without_the_sound_says_what_to_do(corpus, laughing):
    with pytest.raises(ots.DataError, match="prepare it again"):
        ots.SessionDataset(corpus, ots.Config(sounds={"laughter": {}}))
    with pytest.raises(ots.ConfigError, match="no 'cough'; use one of laughter"):
        ots.SessionDataset(laughing, ots.Config(speakers=2, sounds={"cough": {}}))
