"""What one hears, measured from the audio against the labels."""

import numpy as np
import pytest
import soundfile
import torch
from scipy.ndimage import maximum_filter1d
from scipy.signal import welch
from sklearn.metrics import roc_auc_score

import onthefly_sim as ots
from tests.support import FEW_ROOMS, activity, decibels, render, sessions, write_corpus

DRY = {"duration": 12, "noise_floor_db": None, "stems": True}


def tone_corpus(path, rate, hertz=1000):
    """Every word is 0.3 s of a tone. Every fifth is followed by a pause."""
    starts = np.cumsum([0.5] + [0.3 + 0.4 * (word % 5 == 4) for word in range(59)])
    words = [(round(start * rate), round((start + 0.3) * rate)) for start in starts]
    audio = np.zeros(words[-1][1] + rate // 2)
    for start, end in words:
        audio[start:end] = 0.1 * np.sin(2 * np.pi * hertz * np.arange(start, end) / rate)
    return write_corpus(path, [(name, audio, words) for name in "abcd"], rate)


def power_between(signal, low, high, rate=16000):
    hertz, density = welch(signal, rate, "blackmanharris", nperseg=1024)
    return 10 * np.log10(density[(hertz >= low) & (hertz <= high)].sum() * hertz[1])


def test_a_stem_sounds_only_where_it_is_labelled_and_plays_whole_source_words(speech_corpus):
    made, batch = render(speech_corpus, 6, levels=None, **DRY)
    store = speech_corpus.stores[0]
    for session, stems in zip(made, batch.stems.numpy(), strict=True):
        # Up to 10 ms of a real pause is faded in beside a word.
        assert not stems[~maximum_filter1d(activity(session), 2 * 160 + 1, axis=1)].any()
        for turn, start, end, word in session.speech.words:
            utterance = np.searchsorted(store.utterances[:, 2], word, "right") - 1
            source = store.samples(utterance)[slice(*store.words[word])][160:-160] / 32768
            heard = stems[session.timeline[turn, 0], start + 160 : end - 160]
            np.testing.assert_allclose(heard, source * (heard @ source) / (source @ source), atol=1e-6)


def test_joins_do_not_click_and_play_no_neighbouring_word(tmp_path):
    words = [(start, start + 3200) for start in range(0, 320_000, 3200)]
    steady = write_corpus(tmp_path / "s", [(name, np.full(320_000, 0.25), words) for name in "abcd"])
    made, batch = render(steady, 6, levels=None, **DRY)
    assert batch.stems.diff(prepend=torch.zeros(6, 4, 1), append=torch.zeros(6, 4, 1)).abs().max() < 0.25 / 40
    for session, stems in zip(made, batch.stems.numpy(), strict=True):
        assert not stems[~activity(session)].any()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("store_rate", "rate", "speed"),
    [(16000, 16000, 0.9), (16000, 16000, 1.13), (8000, 16000, 1), (16000, 8000, 1.1), (48000, 8000, 1),
     (16000, 44100, 1), (44100, 16000, 0.9), (16000, 48000, 1), (16000, 11025, 1)],
)  # fmt: skip
def test_pitch_words_and_labels_follow_speed_and_sample_rate(tmp_path, store_rate, rate, speed, device):
    made, batch = render(
        tone_corpus(tmp_path / "s", store_rate), 2, device, sample_rate=rate, speed=speed, levels=None, **DRY
    )
    assert batch.audio.shape == (2, 12 * rate)
    for session, stems in zip(made, batch.stems.numpy(), strict=True):
        assert np.abs(stems[~maximum_filter1d(activity(session), rate // 250, axis=1)]).max() < 1e-3
        for word in session.words:
            assert word.end - word.start == pytest.approx(0.3 / speed, rel=0.003)
            heard = stems[
                session.speakers.index(word.speaker),
                round((word.start + 0.006) * rate) : round((word.end - 0.006) * rate),
            ]
            assert decibels(heard) == pytest.approx(decibels([0.1 / np.sqrt(2)]), abs=0.1)
            spectrum = np.abs(np.fft.rfft(heard * np.hanning(len(heard)), rate))
            assert spectrum.argmax() == pytest.approx(1000 * speed, rel=0.003)
            assert np.delete(spectrum, np.s_[700:1400]).max() < 1e-3 * spectrum.max()


def test_downsampling_does_not_alias(tmp_path):
    _, batch = render(tone_corpus(tmp_path / "s", 16000, hertz=5000), 1, sample_rate=8000, levels=None, **DRY)
    assert power_between(batch.audio[0].numpy(), 2950, 3050, 8000) < -75


def test_speakers_from_stores_of_different_rates_meet_in_one_session(tmp_path):
    parts = [tone_corpus(tmp_path / str(rate), rate).select(["a", "b"]) for rate in (8000, 22050)]
    _, batch = render(ots.Corpus.combine(parts), 2, **DRY)
    assert (torch.fft.rfft(batch.stems).abs().argmax(2) / 12).flatten().tolist() == pytest.approx(
        [1000] * 8, abs=4
    )


def test_levels_are_those_of_active_speech(tmp_path):
    levels = {"session_db": -30, "speaker_db": [2, 2], "turn_db": [1, 1]}
    made, batch = render(tone_corpus(tmp_path / "s", 16000), 2, levels=levels, silence=0.6, **DRY)
    for session, stems in zip(made, batch.stems.numpy(), strict=True):
        for word in session.words:
            heard = stems[
                session.speakers.index(word.speaker), round(word.start * 16000) : round(word.end * 16000)
            ]
            assert decibels(heard) == pytest.approx(-27, abs=0.2)


@pytest.mark.parametrize("measured", [False, True])
def test_the_direct_sound_arrives_at_its_label(tmp_path, measured):
    audio = np.zeros(32000)
    audio[8000] = 0.5
    clicks = write_corpus(tmp_path / "s", [(name, audio, [(8000, 24000)]) for name in "ab"])
    reverb = FEW_ROOMS
    if measured:
        response = np.zeros(4000)
        response[[900, 1300, 2500]] = 0.5, 0.9, 0.2
        (tmp_path / "rir").mkdir()
        soundfile.write(tmp_path / "rir" / "late.wav", response, 16000)
        reverb = {"prob": 1, "source": tmp_path / "rir"}
    made, batch = render(clicks, 6, speakers=2, silence=0.7, overlap=0, reverb=reverb, anechoic=True, **DRY)
    for session, stems, direct in zip(made, batch.stems.abs(), batch.anechoic.abs(), strict=True):
        for column, start, _ in session.timeline[session.timeline.start > 800]:
            for signal in (stems, direct):
                around = signal[column, start - 400 : start + 800]
                assert abs(int((around > 0.25 * around.max()).int().argmax()) - 400) <= 16


def test_a_room_changes_no_label(corpus):
    dry, wet = (render(corpus, 2, reverb=reverb, anechoic=True, **DRY)[1] for reverb in (None, FEW_ROOMS))
    assert torch.equal(dry.targets, wet.targets)
    assert torch.equal(dry.stems, wet.anechoic)
    assert not torch.allclose(dry.stems, wet.stems, atol=1e-3)


def test_the_floor_has_its_level_everywhere_and_differs_between_sessions_and_microphones(corpus):
    reverb = FEW_ROOMS | {"microphones": {"count": 2}}
    made, batch = render(corpus, 4, duration=12, stems=True, reverb=reverb)
    for session, floor in zip(made, batch.noise.numpy(), strict=True):
        level = 10 * np.log10(session.noise_floor.power)
        assert -75 <= level <= -55
        assert [decibels(part) for part in floor.reshape(-1, 3000)] == pytest.approx([level] * 128, abs=0.6)
    assert np.abs(np.corrcoef(batch.noise.flatten(0, 1)) - np.eye(8)).max() < 0.03


def test_a_source_background_does_not_mark_the_turns(tmp_path):
    rng, lines = np.random.default_rng(0), []
    time = np.arange(30 * 16000) / 16000
    for name in "ab":
        (tmp_path / "audio" / name).mkdir(parents=True)
        voice = 0.1 * np.sin(2 * np.pi * 500 * time) * (time % 1 >= 0.5)
        soundfile.write(
            tmp_path / "audio" / name / f"{name}-1.wav", voice + rng.normal(0, 0.004, len(time)), 16000
        )
        lines += [f"{name}-1 1 {second + 0.5} 0.5 la\n" for second in range(30)]
    (tmp_path / "words.ctm").write_text("".join(lines))
    hissy = ots.Corpus.open(
        ots.prepare(tmp_path / "audio", tmp_path / "s", alignments=tmp_path / "words.ctm")
    )

    def rise_of_hiss_in_turns(**settings):
        (session,), batch = render(hissy, 1, duration=30, speakers=2, silence=0.5, overlap=0, **settings)
        active, audio = activity(session).any(0), batch.audio[0].numpy()
        return power_between(audio[active], 3000, 8000) - power_between(audio[~active], 3000, 8000)

    assert rise_of_hiss_in_turns(room_tone=False, noise_floor_db=-70) > 10
    assert rise_of_hiss_in_turns(noise_floor_db=-70) < 3.5


def test_a_telephone_channel_limits_the_band_of_everything_and_quantises_the_mix(speech_corpus):
    settings = {"duration": 10, "noise": {"prob": 0.5}, "stems": True}
    _, linear = render(speech_corpus, 4, channel={"prob": 1, "codec": None}, **settings)
    for signal in torch.cat([linear.audio, linear.noise]).numpy():
        outside = max(power_between(signal, 0, 150), power_between(signal, 3600, 8000))
        assert outside < power_between(signal, 300, 3400) - 33
    made, coded = render(speech_corpus, 6, channel={"prob": 0.5}, **settings)
    assert [len(audio.unique()) <= 255 for audio in coded.audio] == [bool(one.channel) for one in made]
    assert len({bool(one.channel) for one in made}) == 2


def test_noise_in_the_room_reaches_the_microphones_as_its_place_says(corpus):
    reverb = FEW_ROOMS | {"prob": 0, "microphones": {"count": 2, "spacing": 0.4}}
    made, batch = render(corpus, 5, reverb=reverb, noise={"prob": 1, "in_room": 1}, **DRY)
    for session, (first, second) in zip(made, batch.noise.numpy(), strict=True):
        geometry = session.room.spare().geometry
        assert np.linalg.norm(session.room.geometry.speakers - geometry.speakers, axis=1).min() >= 0.3
        near, far = np.linalg.norm(geometry.microphones - geometry.speakers, axis=1)
        cross = np.fft.rfft(second) * np.fft.rfft(first).conj()
        lag = np.roll(np.fft.irfft(cross / np.abs(cross)), 50).argmax() - 50
        assert lag == pytest.approx((far - near) / 343 * 16000, abs=1)


def test_a_move_goes_no_further_than_asked(corpus):
    for session in sessions(
        corpus, 8, duration=40, reverb=FEW_ROOMS | {"move_prob": 1, "move_distance": 0.4}
    ):
        places = session.room.geometry.speakers[session.room.position_of_turn]
        steps = [np.diff(places[session.timeline[:, 0] == column], axis=0) for column in range(4)]
        distances = np.linalg.norm(np.concatenate(steps), axis=1)
        assert 0 < distances.min() < distances.max() <= 0.4


def test_a_silence_tells_neither_whether_nor_how_many_speak_and_is_as_quiet_as_the_sources(librispeech):
    config = ots.Config(duration=20, crop=2, speakers=[1, 4], silence=0.5)
    dataset, features, counts = ots.SessionDataset(librispeech, config), [], []
    for session in map(dataset.session, range(2500)):
        if session.timeline.start.min(initial=4400) >= 4400:
            silence = session.load_audio()[:4000]
            spectrum = np.abs(np.fft.rfft(silence))
            low, high = decibels(spectrum[5:125]), decibels(spectrum[1000:])
            features.append([low, high, low - high, decibels(silence) - 20 * np.log10(session.level)])
            counts.append(len(session.speakers))
    features, counts = np.array(features), np.array(counts)
    for truth in (counts > 0, counts > 1):
        assert max(abs(roc_auc_score(truth, feature) - 0.5) for feature in features.T) < 0.06
    assert np.median(features[:, 3]) < -30
