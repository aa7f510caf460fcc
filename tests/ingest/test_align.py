import json
import shutil
import sys

import numpy as np
import pytest
import soundfile
import torch
from praatio import textgrid

from onthefly_sim import ConfigError, DataError, align
from onthefly_sim.cli.main import main
from onthefly_sim.demo import VOICES
from onthefly_sim.ingest.align import ctc
from onthefly_sim.ingest.align.edges import refine_edges
from onthefly_sim.ingest.align.job import DEFAULT_MODEL


@pytest.fixture(scope="module")
def loaded():
    pytest.importorskip("transformers")
    try:
        return ctc.CtcAligner(DEFAULT_MODEL, "cpu")
    except ConfigError as error:
        pytest.skip(str(error))


@pytest.fixture
def aligner(loaded, monkeypatch):
    monkeypatch.setattr(ctc, "CtcAligner", lambda *_: loaded)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield loaded
    torch.set_num_threads(threads)


def frames(words, seconds):
    centres = np.arange(0.005, seconds, 0.01)
    return np.any([(start <= centres) & (centres < end) for start, end, _ in words], axis=0)


def known_words(name, until):
    rows = [line.split() for line in (VOICES / "words.ctm").read_text().splitlines()]
    words = [(float(a), float(a) + float(b), word) for who, _, a, b, word in rows if who == name]
    last = next(i for i in range(len(words)) if words[i][1] > until and words[i + 1][0] - words[i][1] > 0.1)
    return words[: last + 1]


def test_edges_follow_the_sound_and_short_gaps_close(shop):
    audio = (shop.sound() + np.random.default_rng(0).normal(0, 1e-3, 48000)).astype(np.float32)
    spans = (np.array([[0.36, 0.56], [0.66, 0.86], [1.6, 1.74], [2.26, 2.5]]) * 16000).round().astype(int)
    assert refine_edges(audio, spans) == pytest.approx(np.array([w[:2] for w in shop.words]), abs=0.021)


def test_agreement_with_mfa_and_resuming(shop, shared_data, aligner, monkeypatch, capsys):
    name, out = "4406-16882-0000", shop.source.with_name("out")
    chapter = shared_data / "speech/LibriSpeech/train-clean-100/4406/16882"
    (shop.source / "4406/16882").mkdir(parents=True)
    for file in (f"{name}.flac", "4406-16882.trans.txt"):
        shutil.copy(chapter / file, shop.source / "4406/16882")
    assert main(["align", str(shop.source), str(out)]) == 0
    reference = next((shared_data / "speech/alignments/mfa").rglob(f"{name}.TextGrid"))
    expected = textgrid.openTextgrid(str(reference), False).getTier("words").entries
    got = shop.spoken(shop.prepare(alignments=out))["4406"]
    assert [word.lower() for _, _, word in got] == [entry.label for entry in expected]
    assert np.mean(frames(got, 14.4) == frames(expected, 14.4)) >= 0.96
    monkeypatch.setattr(aligner, "emissions", None)
    assert main(["align", str(shop.source), str(out)]) == 0
    assert "0 recordings aligned and 1 already there" in capsys.readouterr().out


def test_turns_of_a_manifest_in_several_windows(shop, aligner, monkeypatch):
    monkeypatch.setattr(ctc, "_WINDOW_SECONDS", 2)
    monkeypatch.setattr(ctc, "_CONTEXT_SECONDS", 1)
    audio, entries, truth = np.zeros(0), [], {}
    for name in ("ben", "leo"):
        words, offset = known_words(f"{name}-0", 2.5), len(audio) / 16000
        audio = np.r_[
            audio, soundfile.read(VOICES / name / f"{name}-0.opus")[0][: int((words[-1][1] + 0.1) * 16000)]
        ]
        truth[name] = [(a + offset, b + offset, word) for a, b, word in words]
        entry = {"offset": offset, "duration": len(audio) / 16000 - offset, "speaker_id": name}
        entries.append(entry | {"audio_filepath": "../source/a.wav", "text": " ".join(w[2] for w in words)})
    shop.audio("a.wav", audio)
    manifest, out = shop.text("m.json", "\n".join(map(json.dumps, entries))), shop.source.with_name("out")
    align(manifest, out, progress=False, min_fit=0.3)
    assert [path.relative_to(out).as_posix() for path in out.rglob("*.TextGrid")] == ["source/a.TextGrid"]
    spoken = shop.spoken(shop.prepare(manifest, alignments=out))
    for name, words in truth.items():
        assert [word[2] for word in spoken[name]] == [word[2] for word in words]
        assert np.mean(frames(spoken[name], 10) == frames(words, 10)) > 0.93


def test_digits_and_punctuation_align_and_a_wrong_text_does_not(shop, shared_data, aligner):
    path = shared_data / "speech/LibriSpeech/train-clean-100/4088/158077/4088-158077-0000.flac"
    texts = {
        "good": "\ufeffThe wár,\r\n1917 - concluded [cough]",
        "wrong": "bring us your finest cheese",
        "long": "a " * 99,
    }
    for name, text in texts.items():
        shop.audio(f"{name}.wav", soundfile.read(path, frames=24600)[0])
        shop.text(f"{name}.TXT", text)
    out = shop.source.with_name("out")
    assert "transcript cannot be aligned: 2 files" in align(shop.source, out, progress=False)
    words = shop.spoken(shop.prepare(alignments=out, speakers="file"))["good"]
    assert [word[2] for word in words] == ["The", "wár,", "1917", "concluded"]
    assert words[3][0] == pytest.approx(0.95, abs=0.06)


def test_a_long_text_in_pieces_aligns_as_it_does_whole(aligner, monkeypatch):
    words = [word for _, _, word in known_words("ben-0", 2.5)]
    emissions = aligner.emissions(soundfile.read(VOICES / "ben/ben-0.opus", dtype="float32")[0][: 16000 * 6])
    emissions = emissions[: int(50 * known_words("ben-0", 2.5)[-1][1]) + 5].repeat(12, 1)
    whole = aligner.align(emissions, words * 12)
    monkeypatch.setattr(ctc, "_PIECE_TOKENS", 100)
    assert np.array_equal(aligner.align(emissions, words * 12)[0], whole[0])


def test_no_transcripts_is_said_before_any_model_loads(shop):
    shop.audio("a.wav")
    with pytest.raises(DataError, match=r"(?s)no transcript.*--transcripts"):
        align(shop.source, shop.source / "out", model="no/such-model", progress=False)


def test_a_torchaudio_that_does_not_load_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio.functional", None)
    with pytest.raises(ConfigError, match="same build"):
        ctc.CtcAligner(DEFAULT_MODEL)
