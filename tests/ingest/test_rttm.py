import pytest

from onthefly_sim import DataError
from onthefly_sim.io.rttm import read_rttm, read_uem


def test_ordinary_untidiness(shop):
    lines = [
        "\ufeff;; comment",
        "SPKR-INFO talk 1 <NA> <NA> <NA> unknown ann <NA>",
        "SPEAKER\ttalk\t1\t5.0\t1.0\t<NA>\t<NA>\tZoë B\t<NA>\t<NA>",
        "",
        "SPEAKER talk 1 2.0 2.0 <NA> <NA> ann <NA>",
        "speaker talk 1 1,0 1,5 <NA> <NA> ann 0.9 <NA>",
        "SPEAKER talk 1 9.0 0 <NA> <NA> ann <NA> <NA>",
        "SPEAKER my talk 2 1 0 1 <NA> <NA> 7 <NA> <NA>",
    ]
    shop.text("deep/A.RTTM", "\r\n".join(lines))
    assert read_rttm(shop.source) == {"my talk 2": [("7", 0, 1)], "talk": [("ann", 1, 4), ("Zoë B", 5, 6)]}


@pytest.mark.parametrize(
    "rest", ["1 x <NA> <NA> a <NA>", "1 -1 <NA> <NA> a <NA>", "nan 1 <NA> <NA> a <NA>", "1 1"]
)
def test_a_malformed_line_is_named(shop, rest):
    with pytest.raises(DataError, match=r"a\.rttm:2: "):
        read_rttm(shop.text("a.rttm", f"\nSPEAKER talk 1 {rest}\n"))


def test_uem(shop):
    assert read_uem(shop.text("a.uem", "t 1 20 30\nt\t1\t0\t10\nt 1 5 12\n")) == {"t": [(0, 12), (20, 30)]}
    with pytest.raises(DataError, match=r"a\.uem:1: "):
        read_uem(shop.text("a.uem", "t 1 30 20\n"))


@pytest.mark.parametrize("rest", ["0.91 0.5", "0.9* <NA>", "<NA> 1e-1", "NA NA", "1", "<NA> <NA> ;; checked"])
def test_what_follows_the_speaker_is_no_part_of_the_name(shop, rest):
    for name in ("ann", "Ann B"):
        path = shop.text("a.rttm", f"SPEAKER talk 1 1 2 <NA> <NA> {name} {rest}\n")
        assert read_rttm(path) == {"talk": [(name, 1, 3)]}


def test_lines_that_end_a_little_late_are_cut_to_the_audio(shop):
    shop.audio("a.wav", shop.sound([(0, 3, "")]))
    lines = [("0.2 1", "ann"), ("2 1.7", "bob"), ("3.1 0.1", "ann")]
    shop.text("a.rttm", "".join(f"SPEAKER a 1 {times} <NA> <NA> {who} <NA> <NA>\n" for times, who in lines))
    store = shop.prepare()
    assert (shop.spoken(store)["bob"][-1][1], store.header["left_out"]) == (3, {})
