import numpy as np
import pytest
import torch

from onthefly_sim import DataError


def timed(shop):
    return [{"word": word, "start": start, "end": end} for start, end, word in shop.words]


def assert_whole(shop, store, speakers):
    assert (shop.spoken(store), store.header["left_out"]) == (dict.fromkeys(speakers, shop.words), {})
    for row in range(len(speakers)):
        assert np.abs(store.samples(row) / 32768 - shop.sound())[50:-50].max() < 5e-3


def test_audio_and_words_in_every_form(shop):
    path, sound = shop.audio("a.flac"), shop.sound()
    items = [
        (path, "a", shop.words),
        ((sound, 16000), "b", [(word, start, end) for start, end, word in shop.words]),
        {"audio": path.read_bytes(), "speaker": "c", "words": timed(shop)},
        {"audio": torch.tensor(sound)[None], "sample_rate": 16000, "speaker_id": 0, "words": shop.words},
        {
            "audio": {"array": shop.sound(rate=44100), "sampling_rate": 44100},
            "speaker": "e",
            "words": shop.words,
        },
        {"audio": (np.outer(sound, [0, 32768]).astype(np.int16), 16000), "speaker": "f", "words": shop.words},
    ]
    assert_whole(shop, shop.prepare(iter(items)), "abc0ef")
    written = (shop.store / "audio.bin").stat().st_mtime_ns
    shop.prepare(items)
    assert (shop.store / "audio.bin").stat().st_mtime_ns == written
    assert not list(shop.store.parent.glob("*scratch"))


def test_a_script_keeps_the_order_of_its_items_or_the_one_given(shop):
    line = {"audio": (shop.sound(), 16000), "words": shop.words, "dialogue": "scene"}
    for orders, expected in (([None] * 3, ["cy", "ann", "bob"]), ([2, 0, 1], ["ann", "bob", "cy"])):
        names = zip(["cy", "ann", "bob"], orders, strict=True)
        store = shop.prepare(line | {"id": name, "speaker": name, "order": order} for name, order in names)
        assert [shop.utterances(store)[row][0] for row in store.dialogues.rows] == expected


def test_items_without_words_go_through_the_vad(shop):
    items = [{"audio": (shop.sound(), 16000), "speaker": "ann", "text": "one two"}]
    spoken = shop.spoken(shop.prepare(items, vad="energy"))["ann"]
    assert (spoken[0][0], spoken[-1][1]) == pytest.approx((0.3, 2.6), abs=0.03)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("train", "item 0 is a str"),
        ({"speaker": "ann"}, "item 0.*has no 'audio'"),
        ({"audio": np.zeros(99)}, "sampling_rate"),
        ({"audio": b"RIFF", "words": ["one", "two"]}, "'one' is not a word with times"),
        ((b"RIFF", "ann", [(0, 1, "one")]), "cannot be decoded"),
    ],
)
def test_a_wrong_item_is_named(shop, item, message):
    with pytest.raises(DataError, match=message):
        shop.prepare([item])


def test_hugging_face_datasets(shop):
    datasets = pytest.importorskip("datasets")
    audio = [
        {"bytes": shop.audio("a.flac").read_bytes(), "path": "a.flac"},
        {"bytes": None, "path": str(shop.audio("b.wav"))},
    ]
    columns = {"audio": audio, "speaker_id": [19, 26], "words": [timed(shop)] * 2}
    dataset = datasets.Dataset.from_dict(columns).cast_column("audio", datasets.Audio(decode=False))
    for source in (dataset, dataset.to_iterable_dataset()):
        assert_whole(shop, shop.prepare(source), ["19", "26"])


def test_webdataset(shop, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.TarWriter(shard := str(tmp_path / "shard.tar")) as writer:
        for name in ("ann", "bob"):
            described = {"speaker": name, "words": timed(shop)}
            writer.write(
                {"__key__": f"{name}_1", "flac": shop.audio("a.flac").read_bytes(), "json": described}
            )
    dataset = webdataset.WebDataset(shard, shardshuffle=False)
    assert_whole(shop, shop.prepare(dataset), ["ann", "bob"])
    assert_whole(shop, shop.prepare(dataset.decode(only="json")), ["ann", "bob"])
