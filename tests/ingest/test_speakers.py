import numpy as np
import pytest

from onthefly_sim import ConfigError, DataError
from onthefly_sim.store import layout


def lay_out(shop, names):
    for name in names:
        shop.audio(f"{name}.flac")
        shop.text(f"{name}.TextGrid", shop.textgrid({"words": shop.words}))


@pytest.mark.parametrize(
    ("names", "rule", "expected"),
    [
        (["ann/001", "bob/001"], None, ["ann", "bob"]),
        (["dev/19/198/19-198-0000", "dev/26/495/26-495-0000"], None, ["19", "26"]),
        (["wav48/p225/p225_001", "wav48/p226/p226_001"], None, ["p225", "p226"]),
        (["id1/v1/00001", "id1/v2/00001", "id2/v3/00001"], "top-folder", ["id1", "id2"]),
        (["x/ann/1", "y/ann/2"], "folder", ["ann"]),
        (["ann_1", "ann_2", "bob_1"], "^([^_]+)", ["ann", "bob"]),
        (["x/ann/1", "y/bob/2"], r"/(?P<speaker>\w+)/", ["ann", "bob"]),
        (["one", "two"], "file", ["one", "two"]),
    ],
)
def test_speakers_from_names(shop, names, rule, expected):
    lay_out(shop, names)
    store = shop.prepare(speakers=rule)
    assert list(shop.spoken(store)) == expected
    assert len(store.utterances) == len(names)


@pytest.mark.parametrize(
    "names", [["ann_1", "bob_1"], ["train/train_1", "test/test_1"], ["id1/v1/1", "id2/v2/1"], ["ann/1", "2"]]
)
def test_an_ambiguous_layout_is_not_guessed(shop, names):
    lay_out(shop, names)
    with pytest.raises(ConfigError, match=r"ambiguous.*--speakers"):
        shop.prepare()
    assert not shop.store.exists()


def test_utt2spk_beats_the_layout(shop):
    lay_out(shop, ["x/one", "y/take two", "y/three"])
    shop.text("utt2spk", "\ufeffone ann\r\n\r\ntake two\tZoë B\r\n")
    store = shop.prepare()
    assert list(shop.spoken(store)) == ["ann", "Zoë B"]
    assert "three" in store.header["left_out"]["speaker is unknown"]["first"]
    shop.text("utt2spk", "one ann\none bob\n")
    with pytest.raises(DataError, match="utt2spk:2"):
        shop.prepare()


@pytest.mark.parametrize(
    "row", ["{},{}", "{}; {}", '"{}","{}"', '"{}"\t"{}"', "{}\t\t{}\t", "{}\u00a0{}"], ids=ascii
)
def test_utt2spk_from_a_spreadsheet(shop, row):
    lay_out(shop, ["x/one", "x/two"])
    shop.text("utt2spk", row.format("one", "ann") + "\n" + row.format("two", "bob"))
    assert list(shop.spoken(shop.prepare())) == ["ann", "bob"]


def test_utt2spk_with_a_third_column_is_refused(shop):
    lay_out(shop, ["x/one"])
    shop.text("utt2spk", "one\tann\tfemale\n")
    with pytest.raises(DataError, match="utt2spk:1: expected `recording speaker`"):
        shop.prepare()


def test_an_alignment_never_goes_to_another_speakers_file_of_its_name(shop):
    lay_out(shop, ["ann/1", "ann/2", "joann/1", "joann/2"])
    (shop.source / "ann/2.flac").unlink()
    (shop.source / "joann/2.TextGrid").unlink()
    store = shop.prepare()
    assert store.recordings.take(range(len(store.recordings))) == ["ann/1", "joann/1"]


def test_a_tier_per_speaker_loses_the_overlapped_words(shop):
    shop.audio("talk.wav")
    shop.text(
        "talk.TextGrid", shop.textgrid({"ann": shop.words[:3], "bob": [(1.8, 2.0, "hm"), shop.words[3]]})
    )
    store = shop.prepare()
    assert shop.utterances(store) == [("ann", 0, 1.25, shop.words[:2]), ("bob", 2.1, 3, shop.words[3:])]
    assert store.header["left_out"]["word is overlapped by another speaker"]["words"] == 2


@pytest.mark.parametrize("labels", ["AB", "12", "01"])
def test_the_sides_of_a_call_are_two_people_who_do_not_overlap(shop, labels):
    sides = [shop.sound(), shop.sound(pitch=700) / 2]
    shop.audio("call.wav", np.transpose(sides))
    shop.text("call.ctm", "".join(shop.ctm_lines("call", channel=label) for label in labels))
    store = shop.prepare()
    assert list(shop.spoken(store).values()) == [shop.words] * 2
    assert store.utterances[:, layout.CHANNEL].tolist() == [0, 1]
    assert np.abs(store.samples(1) / 32768 - sides[1]).max() < 1e-4


def test_an_rttm_says_whose_the_words_are(shop):
    shop.audio("talk.wav")
    shop.text("talk.ctm", shop.ctm_lines("talk"))
    turns = [("0.2 1.7", "ann"), ("1.6 1.1", "bob")]
    shop.text("talk.rttm", "".join(f"SPEAKER talk 1 {t} <NA> <NA> {who} <NA> <NA>\n" for t, who in turns))
    assert shop.spoken(shop.prepare()) == {"ann": shop.words[:2], "bob": shop.words[3:]}


@pytest.mark.parametrize("vad", [None, "energy"])
def test_speech_without_a_transcript_comes_in_word_sized_units(shop, vad):
    for name in ("id1/v1/00001", "id2/v2/00001"):
        shop.audio(f"{name}.wav", shop.sound([(0.5, 8.5, "")], seconds=10))
        if not vad:
            shop.text(f"{name}.rttm", "SPEAKER 00001 1 0.5 8 <NA> <NA> speech <NA> <NA>\n")
    spoken = shop.spoken(shop.prepare(speakers="top-folder", vad=vad))
    assert list(spoken) == ["id1", "id2"]
    starts, ends, texts = zip(*spoken["id2"], strict=True)
    assert (starts[0], ends[-1]) == pytest.approx((0.5, 8.5), abs=0.03)
    assert starts[1:] == ends[:-1]
    assert set(texts) == {""}
    assert 0.149 < min(np.subtract(ends, starts)) <= max(np.subtract(ends, starts)) < 0.61


@pytest.mark.parametrize("vad", ["silero", "energy"])
def test_a_vad_finds_what_mfa_calls_speech(shop, shared_data, vad):
    if vad == "silero":
        pytest.importorskip("silero_vad")
    audio = shared_data / "speech/LibriSpeech/train-clean-100/4406/16882/4406-16882-0000.flac"
    masks = np.zeros((2, 1500), bool)
    for mask, options in zip(
        masks, [{"vad": vad}, {"alignments": shared_data / "formats/converted/mfa_csv"}], strict=True
    ):
        for start, end, _ in shop.spoken(shop.prepare(audio, **options))["4406"]:
            mask[round(start * 100) : round(end * 100)] = True
    assert np.mean(masks[0] == masks[1]) > 0.88


@pytest.mark.parametrize(("label", "channel"), [("B", 1), ("2", 1), ("A", 0), ("1", 2)])
def test_a_ctm_of_one_side_gets_that_channel_and_not_the_loudest(shop, label, channel):
    shop.audio("call.wav", np.outer(shop.sound(), [0.2, 0.3, 1]))
    shop.text("call.ctm", shop.ctm_lines("call", channel=label))
    assert shop.prepare(speakers="file").utterances[:, layout.CHANNEL].tolist() == [channel]
    shop.audio("call.wav")
    assert shop.spoken(shop.prepare(speakers="file")) == {"call": shop.words}


@pytest.mark.parametrize("labels", ["AB", "12"])
def test_sides_in_files_of_their_own_are_named_by_utt2spk(shop, labels):
    shop.audio("call.wav", np.outer(shop.sound(), [0.2, 1]))
    for label in labels:
        shop.text(f"side{label}.ctm", shop.ctm_lines("call", channel=label))
    shop.text("utt2spk", "call-A ann\ncall-B bob\n")
    store = shop.prepare()
    assert list(shop.spoken(store)) == ["ann", "bob"]
    assert store.utterances[:, layout.CHANNEL].tolist() == [0, 1]


NAMING = {
    "rttm": "SPEAKER {0} 1 0.3 0.7 <NA> <NA> {1} <NA> <NA>",
    "ctm": "{0} 1 0.3 0.7 word NA lex {1}",
    "csv": "Begin,End,Label,Type,Speaker\n0.3,1.0,word,words,{1}",
}


@pytest.mark.parametrize("ending", NAMING)
@pytest.mark.parametrize("label", ["speaker_0", "A", "S1", "spk00", "ann"])
def test_a_label_that_only_numbers_speakers_is_another_person_in_each_recording(shop, ending, label):
    for name in ("one", "two"):
        shop.audio(f"{name}.wav")
        shop.text(f"{name}.{ending}", NAMING[ending].format(name, label))
    assert list(shop.spoken(shop.prepare())) == (
        ["ann"] if label == "ann" else [f"one/{label}", f"two/{label}"]
    )


@pytest.mark.parametrize("with_words", [False, True])
def test_speakers_file_keeps_the_names_in_an_rttm(shop, with_words):
    for name, label in (("one", "ann"), ("two", "ann"), ("vad", "speech")):
        shop.audio(f"{name}.wav")
        shop.text(f"{name}.rttm", NAMING["rttm"].format(name, label))
        if with_words:
            shop.text(f"{name}.ctm", shop.ctm_lines(name, shop.words[:2]))
    assert list(shop.spoken(shop.prepare(speakers="file"))) == ["ann", "vad"]
