"""lhotse's real recipes on small local copies of each corpus's layout. Only the transfers are replaced."""

import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from lhotse.audio.backend import LibsndfileBackend, Sph2pipeSubprocessBackend

from onthefly_sim import ConfigError, DataError
from onthefly_sim.cli.main import main
from onthefly_sim.ingest import librispeech_words
from onthefly_sim.store.store import Store

WORDS = [(0.3, 0.6, "ONE"), (0.6, 1.0, "TWO")]


def gone(*_, **__):
    raise OSError("the file is gone")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("ONTHEFLY_SIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("gdown.download", gone)
    monkeypatch.setattr("lhotse.utils.resumable_download", gone)


def serve(monkeypatch, recipe, folder):
    def fetch(url, filename, **_):
        assert url.endswith("/dev-clean.tar.gz")
        with tarfile.open(filename, "w:gz") as tar:
            tar.add(folder, folder.name)

    monkeypatch.setattr(f"lhotse.recipes.{recipe}.resumable_download", fetch)


def write_librispeech(shop, part, readers):
    for reader in readers:
        shop.audio(f"LibriSpeech/{part}/{reader}/1/{reader}-1-0000.flac")
        shop.text(f"LibriSpeech/{part}/{reader}/1/{reader}-1.trans.txt", f"{reader}-1-0000 ONE TWO\n")
        shop.text(f"words/{reader}.ctm", shop.ctm_lines(f"{reader}-1-0000", WORDS))


@pytest.fixture
def openslr(shop, monkeypatch):
    write_librispeech(shop, "dev-clean", ["19", "26"])
    serve(monkeypatch, "librispeech", shop.source / "LibriSpeech")


def assert_aligned(shop, store):
    assert (shop.spoken(store), store.header["left_out"]) == ({"19": WORDS, "26": WORDS}, {})


def write_zip(path, name, content):
    with zipfile.ZipFile(path, "w") as archive:
        for reader in ("19", "26"):
            archive.writestr(name.replace("#", reader), content.replace("#", reader))


def test_librispeech_with_word_times_from_google_drive(shop, openslr, monkeypatch):
    member = "LibriSpeech/dev-clean/#/1/#-1.alignment.txt", '#-1-0000 ",ONE,TWO," "0.3,0.6,1.0,1.2" \n'
    monkeypatch.setattr("gdown.download", lambda url, output: write_zip(output, *member))
    assert main(["prepare", "lhotse:librispeech", str(shop.store)]) == 0
    assert_aligned(shop, Store(shop.store))


def test_librispeech_with_word_times_from_zenodo_fetched_once(shop, openslr, monkeypatch):
    member = "dev-clean/#/1/#-1-0000.TextGrid", shop.textgrid({"words": WORDS})
    monkeypatch.setattr("lhotse.utils.resumable_download", lambda url, filename: write_zip(filename, *member))
    assert_aligned(shop, shop.prepare("lhotse:librispeech"))
    monkeypatch.setattr("lhotse.utils.resumable_download", gone)
    assert_aligned(shop, shop.prepare("lhotse:librispeech"))


@pytest.mark.parametrize("has_model", [True, False])
def test_librispeech_with_neither_uses_the_aligner_or_else_a_vad(shop, openslr, monkeypatch, has_model):
    def align(items, out):
        shutil.copytree(shop.source / "words", out)

    monkeypatch.setattr(librispeech_words, "find_spec", lambda name: name == "transformers")
    monkeypatch.setattr("onthefly_sim.ingest.align.job.align", align if has_model else gone)
    with pytest.warns(UserWarning, match="from `align`" if has_model else "the file is gone.*energy VAD"):
        spoken = shop.spoken(shop.prepare("lhotse:librispeech"))
    assert list(spoken) == ["19", "26"]
    assert spoken["19"][0][2] == ("ONE" if has_model else "")


@pytest.mark.filterwarnings("error:LibriSpeech")
def test_librispeech_needs_no_word_times_given_alignments_or_a_vad(shop, openslr):
    assert_aligned(shop, shop.prepare("lhotse:librispeech", alignments=shop.source / "words"))
    assert list(shop.spoken(shop.prepare("lhotse:librispeech", vad="energy"))) == ["19", "26"]


def test_a_local_copy_is_read_once_in_any_order_and_without_its_test_speakers(shop):
    for part, reader in (("train-clean-100", "19"), ("train-other-500", "26"), ("test-clean", "7")):
        write_librispeech(shop, part, [reader])
    (shop.source / "words/7.ctm").unlink()
    options = {"corpus_dir": shop.source / "LibriSpeech", "alignments": shop.source / "words"}
    with pytest.warns(UserWarning, match="and not test-clean"):
        assert_aligned(shop, shop.prepare("lhotse:librispeech", **options))
    written = (shop.store / "audio.bin").stat().st_mtime_ns
    shop.prepare("lhotse:librispeech", parts=["train-other-500", "train-clean-100"], **options)
    assert (shop.store / "audio.bin").stat().st_mtime_ns == written


def test_libritts_is_found_where_it_unpacks(shop, monkeypatch):
    name = "19_1_000000_000000"
    shop.audio(f"LibriTTS/dev-clean/19/1/{name}.wav", rate=24000)
    shop.text("LibriTTS/dev-clean/19/1/19_1.trans.tsv", f"{name}\tone\tone\n")
    shop.text("LibriTTS/dev-clean/19/1/19_1.book.tsv", f"{name}\tone\tone\t10\n")
    serve(monkeypatch, "libritts", shop.source / "LibriTTS")
    for corpus_dir in (None, shop.source / "LibriTTS"):
        assert list(shop.spoken(shop.prepare("lhotse:libritts", corpus_dir=corpus_dir, vad="energy"))) == [
            "19"
        ]


def without_processes(monkeypatch, recipe):
    """Each would import lhotse and torch anew."""
    monkeypatch.setattr(
        f"lhotse.recipes.{recipe}.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1)
    )


def test_common_voice_keeps_its_test_speakers_out(shop, monkeypatch):
    without_processes(monkeypatch, "commonvoice")
    header = "client_id\tpath\tsentence\tage\tgender\taccents\tvariant\n"
    rows = {who: f"{who}\t{who}.mp3\tone\t\t\t\t\n" for who in ("ann", "bob", "cy", "dee")}
    for who in rows:
        shop.audio(f"sv-SE/clips/{who}.mp3")
    for part, people in {"train": ["ann"], "dev": ["bob"], "test": ["cy"], "validated": rows}.items():
        shop.text(f"sv-SE/{part}.tsv", header + "".join(rows[who] for who in people))
    for parts, expected in (
        (None, ["ann"]),
        (["sv-SE"], ["ann"]),
        (["test"], ["cy"]),
        (["validated"], ["ann", "dee"]),
    ):
        store = shop.prepare("lhotse:commonvoice", corpus_dir=shop.source, parts=parts, vad="energy")
        assert (list(shop.spoken(store)), store.header["left_out"]) == (expected, {})


def test_fisher_is_found_from_any_folder(shop, monkeypatch):
    without_processes(monkeypatch, "fisher_english")
    # libsndfile stands in for the program sph2pipe.
    monkeypatch.setattr(Sph2pipeSubprocessBackend, "info", LibsndfileBackend.info)
    call = list(zip(shop.sound(shop.words[:2]), shop.sound(shop.words[2:]), strict=True))
    for year, n in (("2004", "00001"), ("2005", "05851")):
        shop.audio(f"LDC{year}S13/d1/audio/000/fe_03_{n}.sph", call, format="NIST")
        shop.text(f"LDC{year}T19/data/trans/000/fe_03_{n}.txt", "#\n#\n\n0.2 1.1 A: one\n\n1.4 2.7 B: two\n")
        shop.text(f"LDC{year}T19/doc/fe_03_calldata.tbl", f"header\n{n},,,,,1{n},,,,,2{n},,\n")
    store = shop.prepare("lhotse:fisher_english", corpus_dir=shop.source, vad="energy")
    assert list(shop.spoken(store)) == ["100001", "200001", "105851", "205851"]
    assert store.dialogues.first.tolist() == [0, 2, 4]


@pytest.mark.parametrize("name", ["voxceleb", "voxceleb2"])
def test_voxceleb2_alone_and_without_its_test_speakers(shop, monkeypatch, name):
    without_processes(monkeypatch, "voxceleb")
    shop.text("vox2_meta.csv", "id ,face ,gender ,set\nid01 ,n1 ,f ,dev\nid02 ,n2 ,m ,test\n")
    for place in ("dev/aac/id01", "test/aac/id02"):
        # WAV under AAC's name, since decoding AAC would need FFmpeg.
        shop.audio(f"{place}/video/00001.m4a", format="WAV")
    assert list(shop.spoken(shop.prepare(f"lhotse:{name}", corpus_dir=shop.source, vad="energy"))) == ["id01"]


def test_an_unknown_recipe_or_layout(shop):
    with pytest.raises(ConfigError, match="did you mean 'librispeech'"):
        shop.prepare("lhotse:librispech")
    with pytest.raises(DataError, match="--corpus-dir"):
        shop.prepare("lhotse:librispeech", corpus_dir=shop.source)
    write_librispeech(shop, "dev-clean", ["19"])
    with pytest.raises(ConfigError, match="did you mean 'dev-clean'"):
        shop.prepare("lhotse:librispeech", corpus_dir=shop.source, parts=["dev-clean", "dev-claen"])
