import pickle

import pytest
import soundfile
import torch

import onthefly_sim as ots
from onthefly_sim.demo import VOICES


def first_batch(corpus, **config):
    dataset = ots.SessionDataset(corpus, ots.Config(duration=20, speakers=3, reverb=None, **config), seed=0)
    return next(iter(ots.SessionLoader(pickle.loads(pickle.dumps(dataset)), batch_size=4, num_workers=0)))


@pytest.mark.parametrize("rate", [16000, 8000])
def test_an_index_only_store_gives_the_packed_stores_sessions(tmp_path, rate):
    for number, name in enumerate(["ada", "ben", "cleo"]):
        (tmp_path / "audio" / name).mkdir(parents=True)
        for path in sorted((VOICES / name).iterdir())[:2]:
            offset = 0.05 * (number == 0)
            soundfile.write(
                tmp_path / "audio" / name / f"{path.stem}.flac", soundfile.read(path)[0] + offset, 16000
            )
    options = {"alignments": VOICES / "words.ctm", "progress": False}
    packed, index = (
        ots.Corpus.open(ots.prepare(tmp_path / "audio", tmp_path / str(only), index_only=only, **options))
        for only in (False, True)
    )
    assert packed.fingerprint == index.fingerprint
    expected, got = first_batch(packed, sample_rate=rate), first_batch(index, sample_rate=rate)
    assert torch.equal(got.targets, expected.targets)
    assert (got.audio - expected.audio).abs().max() < 3e-4 < expected.audio.std()
