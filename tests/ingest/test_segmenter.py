import numpy as np
import pytest

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.report import Reason
from onthefly_sim.ingest.segmenter import segment

RATE = 1000


def spans(pieces):
    return [(piece.speaker, piece.start, piece.stop, piece.text) for piece in pieces]


@pytest.mark.parametrize(
    ("middle", "reason", "end", "start"),
    [
        ((1.4, 1.6, "[noise]"), Reason.NOISE, 1200, 1800),
        ((1.5, 1.5, "x"), Reason.BAD_LENGTH, 1000, 2000),
        ((1.5, 1.2, "x"), Reason.BAD_LENGTH, 1000, 2000),
        ((1.4, 301.4, "x"), Reason.TOO_LONG, 1200, 2000),
    ],
)
def test_what_is_left_out_splits_the_utterance(middle, reason, end, start):
    words = [(0.5, 1.0, "a"), middle, (2.0, 2.5, "b")]
    pieces, faults = segment([Alignment("r", words, "ann")], 400 * RATE, RATE)
    assert spans(pieces)[0] == ("ann", 0, end, ["a"])
    assert [(piece.start, piece.text) for piece in pieces[1:]] == [(start, ["b"])]
    assert [fault.fault for fault in faults] == [reason]


def test_rounding_is_trimmed_and_repeats_are_dropped():
    words = [(0.5, 1.01, "a"), (1.0, 1.5, "b"), (1.0, 1.5, "b"), (1.5, 2.03, "c")]
    (piece,), faults = segment([Alignment("r", words, "ann")], 2 * RATE, RATE)
    assert piece.words.tolist() == [[500, 1000], [1000, 1500], [1500, 2000]]
    assert not faults


def test_long_speech_parts_at_its_pauses_and_loses_no_word():
    starts = np.arange(600) * 0.3 + np.arange(600) // 130 * 0.5
    pieces, _ = segment([Alignment("r", [(s, s + 0.3, "w") for s in starts], "ann")], 183 * RATE, RATE)
    assert [len(piece.words) for piece in pieces] == [130, 130, 130, 130, 80]
    assert [piece.stop for piece in pieces[:-1]] == [piece.start for piece in pieces[1:]]


@pytest.mark.parametrize("seed", range(30))
def test_conversations_against_a_sample_by_sample_count(seed):
    rng, length = np.random.default_rng(seed), 30 * RATE
    transcripts, active, spoken = [], np.zeros((3, length), bool), set()
    for speaker in range(3):
        at, words = 0, []
        while (at := at + 10 * int(rng.choice([0, 0, 0, 15, 400]))) < length - 700:
            end, label = at + 10 * int(rng.integers(5, 60)), "[noise]" if rng.random() < 0.05 else "w"
            words.append((at / RATE, end / RATE, label))
            active[speaker, at:end] = True
            spoken |= {(speaker, at, end)} if label == "w" else set()
            at = end
        transcripts.append(Alignment("r", [words[i] for i in rng.permutation(len(words))], str(speaker)))
    kept = set()
    for piece in segment(transcripts, length, RATE)[0]:
        labelled = np.zeros(piece.stop - piece.start, int)
        for start, end in piece.words:
            labelled[start:end] += 1
            kept.add((int(piece.speaker), piece.start + start, piece.start + end))
        assert np.array_equal(labelled, active[:, piece.start : piece.stop].sum(axis=0))
        assert (np.diff(piece.words.ravel()) >= 0).all()
    assert kept == {word for word in spoken if active[:, word[1] : word[2]].sum(axis=0).max() == 1}


def test_speech_segments_lose_only_the_overlapped_part():
    both = [Alignment("r", [(1, 5, "")], "ann", "speech"), Alignment("r", [(4, 8, "")], "bob", "speech")]
    assert spans(segment(both, 10 * RATE, RATE)[0]) == [("ann", 0, 4000, None), ("bob", 5000, 9000, None)]
