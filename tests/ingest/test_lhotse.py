import numpy as np
import pytest
from lhotse import (
    AudioSource,
    CutSet,
    MonoCut,
    MultiCut,
    Recording,
    RecordingSet,
    SupervisionSegment,
    SupervisionSet,
)
from lhotse.supervision import AlignmentItem

from onthefly_sim import Corpus, DataError


def supervision(speaker, start, end, words, channel=0):
    alignment = {"word": [AlignmentItem(w, a, b - a) for a, b, w in words]} if words else None
    return SupervisionSegment(
        f"{speaker}{start}", "a", start, end - start, channel, speaker=speaker, alignment=alignment
    )


@pytest.fixture
def cut(shop):
    recording = Recording.from_file(shop.audio("a.wav"))
    return MonoCut("c", 0, 3, 0, [supervision("ann", 0, 3, shop.words)], recording=recording)


def test_from_cuts(shop, cut):
    corpus = Corpus.from_cuts(CutSet.from_cuts([cut]), shop.store, progress=False)
    assert corpus.speakers == ["ann"]
    assert shop.utterances(corpus.stores[0]) == [("ann", 0, 3, shop.words)]


def test_a_late_cut_keeps_its_own_whole_words(shop, cut):
    store = shop.prepare([cut.truncate(offset=0.8, duration=1.3)])
    assert shop.utterances(store) == [("ann", 1.25, 2.1, shop.words[2:3])]
    assert np.abs(store.samples(0) / 32768 - shop.sound()[20000:33600]).max() < 1e-4


def test_overlapping_windows_give_each_word_once(shop, cut):
    store = shop.prepare(cut.cut_into_windows(duration=1.6, hop=0.7))
    assert shop.spoken(store) == {"ann": shop.words}


def test_times_counted_from_the_cut_are_refused(shop, cut):
    late = MonoCut(
        "c", 1.4, 1.4, 0, [supervision("ann", 0, 1.4, [(0.1, 0.5, "three")])], recording=cut.recording
    )
    with pytest.raises(DataError, match="from the start of the recording"):
        shop.prepare([late])


def test_an_unaligned_supervision_is_kept_clear_of(shop, cut):
    cut.supervisions.append(supervision("bob", 1.4, 2.0, None))
    assert shop.spoken(shop.prepare([cut])) == {"ann": [*shop.words[:2], shop.words[3]]}


@pytest.mark.parametrize("files", [1, 2])
def test_headsets_do_not_overlap_each_other(shop, files):
    sides = [shop.sound(), shop.sound(pitch=700)]
    if files == 1:
        recording = Recording.from_file(shop.audio("a.wav", np.transpose(sides)))
    else:
        sources = [AudioSource("file", [i], str(shop.audio(f"a.{i}.wav", sides[i]))) for i in (0, 1)]
        recording = Recording("a", sources, 16000, 48000, 3.0)
    supervisions = [supervision(who, 0, 3, shop.words, i) for i, who in enumerate(["ann", "bob"])]
    store = shop.prepare([MultiCut("c", 0, 3, [0, 1], supervisions, recording=recording)], index_only=True)
    assert shop.spoken(store) == {"ann": shop.words, "bob": shop.words}
    assert max(np.abs(store.samples(i) / 32768 - sides[i]).max() for i in (0, 1)) < 1e-4


def test_transformed_padded_and_in_memory_cuts(shop, cut):
    faster = shop.prepare([cut.perturb_speed(1.25).pad(duration=5, direction="left")])
    words = [(round(a / 1.25, 3), round(b / 1.25, 3), w) for a, b, w in shop.words]
    assert shop.spoken(faster) == {"ann": words}
    assert np.std(faster.samples(0) / 32768 - shop.sound(words, seconds=2.4, pitch=550)) < 0.01
    assert shop.spoken(shop.prepare([cut.move_to_memory()])) == {"ann": shop.words}
    with pytest.raises(DataError, match="packed store"):
        shop.prepare([cut.move_to_memory()], index_only=True)


def test_cuts_without_alignments(shop, cut):
    cut.supervisions = [supervision("ann", 0.2, 1.1, None), supervision("bob", 1.4, 2.8, None)]
    with pytest.raises(DataError, match=r"(?s)no word alignments.*onthefly-sim align"):
        shop.prepare([cut])
    store = shop.prepare([cut], alignments=shop.text("a.ctm", shop.ctm_lines("a")))
    assert shop.utterances(store) == [("ann", 0.2, 1.1, shop.words[:2]), ("bob", 1.4, 2.8, shop.words[2:])]


def test_given_alignments_replace_a_manifests_own(shop, cut):
    moved = [(a + 0.1, b + 0.1, w) for a, b, w in shop.words[:2]]
    store = shop.prepare([cut], alignments=shop.text("a.ctm", shop.ctm_lines("a", moved)))
    assert shop.spoken(store) == {"ann": [(0.4, 0.7, "one"), (0.7, 1.1, "two")]}


def test_recordings_with_supervisions_under_any_names(shop, cut):
    RecordingSet.from_recordings([cut.recording]).to_file(shop.source / "r.json")
    SupervisionSet.from_segments(cut.supervisions).to_file(shop.source / "s.jsonl.gz")
    store = shop.prepare(shop.source / "r.json", alignments=shop.source / "s.jsonl.gz")
    assert shop.spoken(store) == {"ann": shop.words}


def test_an_empty_window_does_not_merge_the_headsets(shop):
    recording = Recording.from_file(shop.audio("a.wav", np.outer(shop.sound(seconds=6), [1, 0.5])))
    supervisions = [supervision(who, 0, 2.9, shop.words, i) for i, who in enumerate(["ann", "bob"])]
    windows = MultiCut("c", 0, 6, [0, 1], supervisions, recording=recording).cut_into_windows(3)
    assert shop.spoken(shop.prepare(windows)) == {"ann": shop.words, "bob": shop.words}


def test_a_shar_folder(shop, cut, tmp_path):
    # The second cut starts late, and Shar forgets by how much.
    late = cut.truncate(offset=1.2)
    late.supervisions = [supervision("bob", 0, 1.8, [(1.2, 1.5, ""), *shop.words[2:], (2.6, 3, "")])]
    (shar := tmp_path / "shar").mkdir()
    CutSet.from_cuts([cut, late]).to_shar(shar, {"recording": "flac"}, shard_size=1)
    store = shop.prepare(shar)
    assert shop.spoken(store) == {"ann": shop.words, "bob": [(0.3, 0.7, "three"), (1.0, 1.4, "four")]}
    bob = store.spoken_order[store.speakers.take([0, 1]).index("bob")]
    assert np.abs(store.samples(bob) / 32768 - shop.sound()[19200:]).max() < 1e-4
    late.supervisions = [supervision("bob", 0, 1.8, shop.words[2:])]
    with pytest.raises(DataError, match=r"subtract `cut\.start`"):
        shop.prepare([late.move_to_memory()])


@pytest.mark.parametrize("score", [None, 0.5])
def test_the_ctm_that_lhotse_writes_has_pauses_as_empty_words(shop, cut, score):
    spoken = cut.supervisions[0]
    spoken.alignment["word"].insert(0, AlignmentItem("", 0, 0.3))
    spoken.alignment["word"] = [item._replace(score=score) for item in spoken.alignment["word"]]
    SupervisionSet.from_segments([spoken]).write_alignment_to_ctm(shop.source / "words.ctm")
    assert shop.utterances(shop.prepare(speakers="file")) == [("a", 0, 3, shop.words)]


def test_numbered_speakers_of_a_conversation_stay_in_their_recording(shop, cut):
    cut.supervisions[0].speaker = "spk1"
    assert list(shop.spoken(shop.prepare([cut]))) == ["spk1"]
    cut.supervisions = [
        supervision("spk0", 0, 1.2, shop.words[:2]),
        supervision("spk1", 1.2, 3, shop.words[2:]),
    ]
    assert list(shop.spoken(shop.prepare([cut]))) == ["a/spk0", "a/spk1"]
    assert list(shop.spoken(shop.prepare([cut], speakers="alignment"))) == ["spk0", "spk1"]
