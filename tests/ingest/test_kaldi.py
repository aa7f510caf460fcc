import numpy as np
import pytest

from onthefly_sim import DataError


def write_folder(shop, **files):
    for name, content in files.items():
        shop.text(f"data/{name.replace('wav_scp', 'wav.scp')}", content)
    return shop.source / "data"


def test_whole_recordings_with_the_ctm_in_the_folder(shop):
    for name in ("x", "y"):
        shop.audio(f"audio/{name}.flac")
    folder = write_folder(
        shop,
        wav_scp="u1 audio/x.flac\nu2 flac -c -d -s audio/y.flac |\n",
        utt2spk="u1 spk1\nu2 spk2\n",
        ctm=shop.ctm_lines("u1") + shop.ctm_lines("u2"),
    )
    for source in (folder, folder / "wav.scp"):
        store = shop.prepare(source, index_only=True)
        assert (shop.spoken(store), store.header["left_out"]) == (
            {"spk1": shop.words, "spk2": shop.words},
            {},
        )


@pytest.mark.parametrize("keyed_by", ["utterance", "recording", "file and channel", "textgrid"])
def test_a_call_in_segments_whatever_the_alignments_count_from(shop, keyed_by):
    sides = [shop.sound(shop.words[:2]), shop.sound(shop.words[2:], pitch=700) + shop.sound(shop.words[:1])]
    shop.audio("sw1.sph", np.transpose(sides), format="NIST")
    folder = write_folder(
        shop,
        wav_scp="".join(f"sw1-{s} /kaldi/sph2pipe -f wav -p -c {c} sw1.sph |\n" for s, c in ("A1", "B2")),
        reco2file_and_channel="sw1-A sw1 A\nsw1-B sw1 B\n",
        segments="ann-1 sw1-A 0.2 1.1\nbob-1 sw1-B 1.4 -1\n",
        utt2spk="ann-1 ann\nbob-1 bob\n",
        text="ann-1 one two\nbob-1 three four\n",
    )
    for who, side, start, words in (("ann", "A", 0.2, shop.words[:2]), ("bob", "B", 1.4, shop.words[2:])):
        own = [(round(a - start, 3), round(b - start, 3), w) for a, b, w in words]
        if keyed_by == "textgrid":
            shop.text(f"exp/{who}-1.TextGrid", shop.textgrid({"words": own}, 1.6))
        else:
            line = {"utterance": (f"{who}-1", own), "recording": (f"sw1-{side}", words)}
            shop.text(f"exp/{who}.ctm", shop.ctm_lines(*line.get(keyed_by, ("sw1", words, side))))
    store = shop.prepare(folder, alignments=shop.source / "exp")
    assert shop.utterances(store) == [("ann", 0.2, 1.1, shop.words[:2]), ("bob", 1.4, 3, shop.words[2:])]
    assert np.abs(store.samples(1) / 32768 - sides[1][22400:]).max() < 1e-4
    assert store.dialogues.rows.tolist() == [0, 1]


@pytest.mark.parametrize(
    "entry", ["sox a.wav -t wav - speed 0.9 |", "touch ran; cat a.wav |", "feats.ark:17"]
)
def test_no_command_is_run_and_none_that_changes_the_audio_is_passed_over(shop, entry, monkeypatch):
    monkeypatch.chdir(shop.audio("a.wav").parent)
    with pytest.raises(DataError, match="lhotse kaldi import"):
        shop.prepare(write_folder(shop, wav_scp=f"a {entry}\n", utt2spk="a ann\n"), vad="energy")
    assert not (shop.source / "ran").exists()
