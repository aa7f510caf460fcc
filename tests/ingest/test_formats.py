import gzip
import json
import sys
import unicodedata
from itertools import chain

import pytest
from praatio import textgrid

from onthefly_sim import ConfigError, DataError
from onthefly_sim.cli.main import main
from onthefly_sim.demo import VOICES
from onthefly_sim.ingest.alignment import label_kind
from onthefly_sim.ingest.readers.formats import read_alignments

THREE = ["4088-158077-0000", "4088-158077-0001", "4406-16882-0000"]


def assert_same(spoken, expected, place):
    assert list(spoken) == list(expected)
    for got, wanted in zip(chain(*spoken.values()), chain(*expected.values()), strict=True):
        assert (got[0], got[2].lower()) == (wanted[0], wanted[2])
        # The NeMo manifest itself counts two pauses of 30 ms to the word before.
        assert got[1] == wanted[1] or ("manifest" in place and got[1] == pytest.approx(wanted[1] + 0.03))


@pytest.fixture(scope="module")
def mfa_words(shared_data):
    expected = {}
    for name in THREE:
        path = next((shared_data / "speech/alignments/mfa").rglob(f"{name}.TextGrid"))
        entries = textgrid.openTextgrid(str(path), False).getTier("words").entries
        expected.setdefault(name[:4], []).extend(map(tuple, entries))
    return expected


@pytest.mark.parametrize(
    "place",
    [
        *("mfa_json", "mfa_csv", "nemo_ctm", "textgrid_short", "librispeech_alignment_txt", "nemo_manifest"),
        *("lhotse/cuts.jsonl", "lhotse/supervisions.jsonl"),
    ],
)
def test_every_format_beside_an_audio_folder(shop, shared_data, mfa_words, place):
    audio = shared_data / "speech/LibriSpeech/train-clean-100"
    store = shop.prepare(audio, alignments=shared_data / "formats/converted" / place)
    assert_same(shop.spoken(store), mfa_words, place)


@pytest.mark.parametrize(
    "place",
    [
        "nemo_manifest/manifest.json",
        "lhotse",
        *(f"lhotse/{n}.jsonl" for n in ("cuts", "recordings", "supervisions")),
    ],
)
def test_every_manifest_as_the_source(shop, shared_data, mfa_words, place):
    assert_same(shop.spoken(shop.prepare(shared_data / "formats/converted" / place)), mfa_words, place)


@pytest.mark.parametrize("tool", ["whisper", "whisperx"])
def test_whisper_files(shop, shared_data, tool):
    folder = shared_data / "formats" / tool
    store = shop.prepare(shared_data / "speech/LibriSpeech/train-clean-100", alignments=folder)
    segments = json.loads((folder / f"{THREE[2]}.json").read_text())["segments"]
    expected = [
        (w["start"], w["word"].strip()) for s in segments for w in s["words"] if w["end"] > w["start"]
    ]
    assert [(start, word) for start, _, word in shop.spoken(store)["4406"]] == expected


@pytest.mark.parametrize(
    ("name", "speakers", "kind", "first"),
    [
        ("textgrid/praatio/bobby_words.TextGrid", [None], "words", "BOBBY"),
        ("textgrid/praatio/mary.TextGrid", [None], "words", "mary"),
        ("textgrid/praatio/mary_longfile.TextGrid", [None], "words", "mary"),
        ("textgrid/mfa-tests/acoustic_corpus.TextGrid", [None], "words", "this"),
        ("textgrid/mfa-tests/mfa_michael.TextGrid", [None], "words", "montreal"),
        ("textgrid/mfa-tests/michaelandsickmichael.TextGrid", ["michael", "sickmichael"], "speech", "this"),
        (
            "textgrid/mfa-tests/michaelandsickmichael_short_tg.TextGrid",
            ["michael", "sickmichael"],
            "speech",
            "this",
        ),
        ("textgrid/mfa-tests/vietnamese.TextGrid", ["talker"], "speech", "ở"),
        ("ctm/kaldi_earnings21_4386541_head.ctm", [None], "words", "LOCUM"),
        ("ctm/lhotse_supervision_with_scores.ctm", [None], "words", "transcript"),
        ("librispeech/84-121123.alignment.txt", [None, None], "words", "GO"),
    ],
)
def test_files_as_found(shared_data, name, speakers, kind, first):
    transcripts = list(read_alignments(shared_data / "formats" / name))
    assert [t.speaker for t in transcripts] == speakers
    assert {t.kind for t in transcripts} == {kind}
    assert next(label for _, _, label in transcripts[0].words if label).split()[0] == first


def test_phones_are_not_taken_for_words(shared_data):
    with pytest.raises(ValueError, match="no tier of words"):
        list(read_alignments(shared_data / "formats/textgrid/praatio/bobby_phones_elan.TextGrid"))


@pytest.mark.parametrize("name", ["plain", "my take 2", "café ñ"])
def test_an_untidy_ctm_changes_nothing(shop, name):
    shop.audio(f"Zoë B/{unicodedata.normalize('NFD', name)}.WAV", format="WAV")
    lines = shop.ctm_lines(name, extra=" 0.9").splitlines()[::-1]
    lines[1] = lines[1].replace(" 1 1.500 ", "\t1\t1.500\t")
    shop.text("ALL.CTM", "\r\n".join(["\ufeff;; a comment", "", *lines, "# another", lines[0]]))
    assert shop.spoken(shop.prepare(speakers="folder")) == {"Zoë B": shop.words}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_untidy_textgrid_changes_nothing(shop, encoding):
    shop.audio("a.wav")
    text = shop.textgrid({"Zoë - phones": [(0.3, 0.4, "w")], "Zoë - words": shop.words})
    shop.text("a.TEXTGRID", ("\n" + text).replace("    ", "\t").replace("\n", "\r\n\r\n").encode(encoding))
    assert shop.spoken(shop.prepare()) == {"Zoë": shop.words}


def test_a_textgrid_cut_short_gives_no_audio_past_its_last_interval(shop):
    shop.audio("a.wav")
    head = (
        'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n3\n<exists>\n1\n"IntervalTier"\n"words"\n'
    )
    shop.text("a.TextGrid", head + '0\n3\n5\n0\n0.3\n""\n0.3\n0.6\n"one"\n0.6\n')
    assert shop.utterances(shop.prepare(speakers="file")) == [("a", 0, 0.6, shop.words[:1])]


def test_a_spreadsheet_csv(shop):
    shop.audio("a.wav")
    rows = [f"{a};{b};{w};words;Ann".replace(".", ",") for a, b, w in shop.words]
    shop.text(
        "a.csv",
        "\r\n".join(["Export", "begin;end;label;type;speaker", ";;;;", *rows, "0,3;0,4;w;phones;Ann"]),
    )
    assert shop.spoken(shop.prepare()) == {"Ann": shop.words}


def test_a_gzipped_nemo_manifest_with_an_offset(shop):
    shop.audio("clips/a.wav")
    entry = {"audio_filepath": "clips/a.wav", "offset": 1.2, "duration": 1.6, "speaker_id": 7}
    entry |= {"words": ["", "three", "", "four", ""], "alignments": [0.3, 0.7, 1.0, 1.4, 1.6]}
    manifest = shop.text("manifest.json.gz", gzip.compress(json.dumps(entry).encode()))
    assert shop.utterances(shop.prepare(manifest)) == [("7", 1.2, 2.8, shop.words[2:])]


def test_a_nemo_entry_whose_duration_is_nan_is_named(shop):
    shop.audio("a.wav")
    entry = {"audio_filepath": "a.wav", "duration": float("nan"), "words": ["one"], "alignments": [1.0]}
    with pytest.raises(DataError, match="line 1: its duration"):
        shop.prepare(shop.text("manifest.json", json.dumps(entry)), speakers="file")


def test_a_word_that_whisperx_could_not_time_is_cut_away(shop):
    shop.audio("a.wav")
    words = [{"word": w, "start": a, "end": b, "speaker": "SPEAKER_00"} for a, b, w in shop.words]
    words[2] = {"word": "3"}
    shop.text("a.json", json.dumps({"segments": [{"start": 0.3, "end": 2.6, "words": words}]}))
    expected = [("a/SPEAKER_00", 0, 1.0, shop.words[:2]), ("a/SPEAKER_00", 2.2, 3, shop.words[3:])]
    assert shop.utterances(shop.prepare()) == expected


def test_whisper_without_word_times_says_how_to_get_them(shop):
    shop.audio("a.wav")
    shop.text("a.json", json.dumps({"segments": [{"start": 0.3, "end": 2.6, "text": "one two"}]}))
    with pytest.raises(DataError, match="word_timestamps"):
        shop.prepare(speakers="file")


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("word", ["<unk>", "[UNK]", "spn", "it's", "silence", "42", "%", "好", "NA"]),
        ("pause", ["", "sil", "SIL", "sp", "<eps>", "<sil>", "!SIL", "</s>", "<b>"]),
        ("noise", ["[noise]", "<SPOKEN_NOISE>", "[laughter]", "{breath}", "++UM++", "♪", "..."]),
    ],
)
def test_marks(kind, labels):
    assert [label for label in labels if label_kind(label) != kind] == []


@pytest.mark.parametrize("row", ["#REF!,0.6,one,words,Ann", ",0.6,one,words,Ann", "0.3,0.6,one,wrds,Ann"])
def test_a_damaged_csv_row_is_not_passed_over(shop, row):
    path = shop.text("a.csv", f"# made by hand\nBegin,End,Label,Type,Speaker\n{row}\n0.6,1,two,words,Ann\n")
    with pytest.raises(ValueError, match="line 3"):
        list(read_alignments(path))


def write_format(shop, name, recording, words, seconds):
    """`words` of the speaker `ada` in a format, by its own writer where that is installed."""
    stem = shop.source / recording
    if name.endswith("textgrid"):
        grid = textgrid.Textgrid()
        grid.addTier(textgrid.IntervalTier("words", words, 0, seconds))
        grid.save(f"{stem}.TextGrid", name, includeBlankSpaces=True)
        return
    edges = [(0, words[0][0], "")]
    for word, following in zip(words, [*(word[0] for word in words[1:]), seconds], strict=True):
        edges += [word, (word[1], following, "")] if following > word[1] else [word]
    timed = [{"word": f" {w}", "start": a, "end": b} for a, b, w in words]
    cleared = {"start": 1.0, "end": 1.0, "text": "", "words": []}
    labels, ends = [w for _, _, w in edges], [b for _, b, _ in edges]
    content = {
        "mfa.json": {"tiers": {"words": {"type": "interval", "entries": words}}},
        "mfa.csv": "Begin,End,Label,Type,Speaker\n"
        + "".join(f"{a},{b},{w},words,ada\n" for a, b, w in words)
        + f"0,{seconds},all of it,utterances,ada\n",
        "nemo.ctm": shop.ctm_lines(recording, words, extra=" NA lex ada"),
        "nemo.json": {"audio_filepath": f"{recording}.opus", "words": labels, "alignments": ends},
        "librispeech.alignment.txt": f'{recording} "{",".join(labels)}" "{",".join(map(str, ends))}"',
        "whisper.json": {"segments": [{"start": 0, "end": seconds, "words": timed}, *[cleared] * 40]},
        "openai.json": {
            "text": "",
            "segments": [{"start": 0, "end": seconds, "text": "all"}],
            "words": timed,
        },
        "transformers.json": {"text": "", "chunks": [{"text": w, "timestamp": [a, b]} for a, b, w in words]},
    }[name]
    ending = name.partition(".")[2]
    shop.text(f"{recording}.{ending}", content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize(
    "name",
    [
        *("long_textgrid", "short_textgrid", "mfa.json", "mfa.csv", "nemo.ctm", "nemo.json"),
        *("librispeech.alignment.txt", "whisper.json", "openai.json", "transformers.json"),
    ],
)
def test_every_format_on_a_bundled_voice(shop, name):
    rows = [line.split() for line in (VOICES / "words.ctm").read_text().splitlines() if "ada-0 " in line]
    words = [(round(float(a), 2), round(float(a) + float(b) + 1e-6, 2), w) for _, _, a, b, w in rows]
    write_format(shop, name, "ada-0", words, words[-1][1] + 0.1)
    store = shop.prepare(VOICES / "ada/ada-0.opus", alignments=shop.source, speakers="folder")
    assert (shop.spoken(store), store.header["left_out"]) == ({"ada": words}, {})


def test_the_other_files_that_aligners_write_are_passed_over(shop):
    shop.audio("a.wav")
    shop.audio("b.wav")
    shop.text("out/exp/ctm", shop.ctm_lines("a"))
    shop.text("out/alignment_analysis.csv", "file,begin,end,speaker,overall_log_likelihood\na,0,3,ann,-40\n")
    shop.text("out/meta.json", '{"version": "3.0"}')
    shop.text("out/ctm/words/b.ctm", shop.ctm_lines("b"))
    shop.text("out/ctm/tokens/b.ctm", shop.ctm_lines("b", [(0.3, 0.4, "o"), (0.4, 0.6, "ne")]))
    store = shop.prepare(alignments=shop.source / "out", speakers="file")
    assert (shop.spoken(store), store.header["left_out"]) == ({"a": shop.words, "b": shop.words}, {})
    shop.text("out/a.csv", "from,to,word\n")
    assert "a.csv" in shop.prepare(speakers="file").header["left_out"]["alignment cannot be read"]["first"]


READER = """
import onthefly_sim as ots

def read(path):
    rows = [line.split() for line in path.read_text().splitlines()]
    yield ots.Alignment(path.stem, [(int(a) / 16000, int(b) / 16000, word) for a, b, word in rows], "ann")
"""


def test_a_users_own_reader(shop, monkeypatch):
    for name, lines in (("a", "4800 9600 one\n9600 16000 two"), ("b", "4800 x one")):
        shop.audio(f"{name}.wav")
        shop.text(f"{name}.WRD", lines)
    monkeypatch.chdir(shop.text("timit_reader.py", READER).parent)
    monkeypatch.setattr("sys.path", sys.path.copy())
    assert main(["prepare", ".", str(shop.store), "--reader", ".wrd=timit_reader:read"]) == 0
    store = shop.prepare(readers={".wrd": sys.modules["timit_reader"].read})
    assert shop.spoken(store) == {"ann": shop.words[:2]}
    assert "b.WRD" in store.header["left_out"]["alignment cannot be read"]["first"]
    with pytest.raises(ConfigError, match=r"yield `ots\.Alignment`s"):
        shop.prepare(readers={".wrd": lambda path: shop.words})
    with pytest.raises(ConfigError, match="cannot be loaded"):
        shop.prepare(readers={".wrd": "timit_reader:reed"})
