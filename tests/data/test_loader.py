import contextlib
import copy
import gc
import io
import itertools
import json
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import onthefly_sim as ots
from tests.support import FEW_ROOMS

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SHORT = ots.Config(duration=2, speakers=2)
RICH = ots.Config(
    duration=[4, 9],
    speakers=[1, 4],
    reverb=FEW_ROOMS | {"prob": 0.5},
    noise={"prob": 0.5},
    speed=[0.9, 1],
    stems=True,
)


def keys(batches, count=None):
    return [
        (batch.epoch, index) for batch in itertools.islice(batches, count) for index in batch.index.tolist()
    ]


def span(epoch, first, stop):
    return [(epoch, index) for index in range(first, stop)]


@pytest.fixture
def many_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize(("workers", "context"), [(1, "fork"), (3, "fork"), (2, "spawn")])
def test_batches_are_bit_identical_for_any_workers(corpus, workers, context):
    dataset = ots.SessionDataset(corpus, RICH, seed=3, sessions_per_epoch=20)
    alone, parallel = (
        ots.SessionLoader(dataset, 3, 0, "cpu"),
        ots.SessionLoader(dataset, 3, workers, "cpu", multiprocessing_context=context),
    )
    for epoch in range(2):
        dataset.set_epoch(epoch)
        # All are kept until the end, so a slot or buffer that was reused too early would show.
        expected, found = list(alone), list(parallel)
        assert keys(found) == span(epoch, 0, 21)
        for one, other in zip(expected, found, strict=True):
            for name in ("audio", "stems", "targets", "vad", "speakers", "lengths", "target_lengths"):
                assert torch.equal(getattr(one, name), getattr(other, name))


def test_a_batch_has_the_documented_shapes_and_names_its_sessions(corpus):
    dataset = ots.SessionDataset(corpus, ots.Config(duration=10, speakers=[1, 3], stems=True))
    batch = next(iter(ots.SessionLoader(dataset, 6, device="cpu")))
    found = {
        name: (getattr(batch, name).dtype, getattr(batch, name).shape)
        for name in ("audio", "targets", "vad", "index", "speakers", "stems")
    }
    assert found == {
        "audio": (torch.float32, (6, 160_000)),
        "targets": (torch.float32, (6, 125, 3)),
        "vad": (torch.float32, (6, 125)),
        "index": (torch.int64, (6,)),
        "speakers": (torch.int64, (6, 3)),
        "stems": (torch.float32, (6, 3, 160_000)),
    }
    for index, speakers in zip(batch.index, batch.speakers.tolist(), strict=True):
        names = dataset.session(index, batch.epoch).speakers
        assert speakers == [corpus.speakers.index(name) for name in names] + [-1] * (3 - len(names))


def test_packed_batches_cross_from_workers_and_mix_where_they_arrive(corpus, monkeypatch):
    dataset = ots.SessionDataset(corpus, RICH, sessions_per_epoch=6)
    dataset.set_epoch(0)
    expected = list(ots.SessionLoader(dataset, 3, device="cpu"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    packed = list(ots.SessionLoader(dataset, 3, 2, pin_memory=False))
    for one, other in zip(expected, packed, strict=True):
        assert isinstance(other, ots.PackedBatch)
        torch.testing.assert_close(other.to("cpu").audio, one.audio, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("plain", [False, True], ids=["SessionLoader", "DataLoader"])
def test_each_pass_is_new_until_an_epoch_is_pinned(corpus, plain, workers, persistent):
    dataset = ots.SessionDataset(corpus, SHORT)
    options = {"batch_size": 2, "num_workers": workers, "persistent_workers": persistent}
    loader = (
        DataLoader(dataset, collate_fn=dataset.collate, **options)
        if plain
        else ots.SessionLoader(dataset, **options)
    )
    for pin, epoch in [(None, 0), (None, 1), (None, 2), (7, 7), (7, 7), (None, 8)]:
        dataset.set_epoch(pin)
        torch.manual_seed(0)
        assert sorted(keys(loader, 4)) == span(epoch, 0, 8)


def test_spawned_workers_of_a_plain_dataloader_share_the_count_and_copies_do_not(corpus):
    dataset = ots.SessionDataset(corpus, SHORT, sessions_per_epoch=7)
    twin = copy.deepcopy(dataset)
    loader = DataLoader(
        dataset, 2, num_workers=1, collate_fn=dataset.collate, multiprocessing_context="spawn"
    )
    assert keys(loader) == span(0, 0, 7)
    assert [next(iter(one)).epoch for one in (dataset, twin)] == [1, 0]


def test_loading_leaves_the_global_random_state_alone(corpus):
    before = torch.get_rng_state()
    keys(ots.SessionLoader(ots.SessionDataset(corpus, SHORT), 2, 1), 2)
    assert torch.equal(before, torch.get_rng_state())


def test_a_state_is_plain_and_resumes_with_other_workers_and_batch_size(corpus):
    def fresh(*arguments):
        return ots.SessionLoader(ots.SessionDataset(corpus, SHORT, sessions_per_epoch=12), *arguments)

    loader = fresh(4, 2)
    keys(loader)
    keys(loader, 2)
    torch.save(loader.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert len(json.dumps(state)) < 200
    resumed = fresh(2, 0)
    resumed.load_state_dict(state)
    resumed.set_epoch(1)
    iter(resumed)
    assert keys(resumed) == span(1, 8, 12)
    at_the_end = fresh(3, 1)
    at_the_end.load_state_dict(resumed.state_dict())
    assert keys(at_the_end) == span(2, 0, 12)


def test_the_first_format_of_the_state_seeks_to_session_one_billion(corpus):
    loader = ots.SessionLoader(ots.SessionDataset(corpus, SHORT), 2)
    state = {"version": 1, "epoch": 5, "sessions": 10**9, "fingerprints": loader.state_dict()["fingerprints"]}
    loader.load_state_dict(state)
    assert keys(loader, 2) == span(5, 10**9, 10**9 + 4)
    with pytest.raises(ots.ConfigError, match=r"version 2 .* upgrade"):
        loader.load_state_dict(state | {"version": 2})


def test_a_changed_corpus_config_or_seed_is_reported(corpus):
    state = ots.SessionLoader(ots.SessionDataset(corpus, SHORT)).state_dict() | {"sessions": 5}
    changed = {
        "corpus": (corpus.exclude(corpus.speakers[0]), SHORT),
        "config": (corpus, SHORT.replace(overlap=0.3)),
        "seed": (corpus, SHORT, 1),
    }
    for name, arguments in changed.items():
        dataset = ots.SessionDataset(*arguments)
        with pytest.raises(ots.ConfigError, match=f"the {name} changed .* strict=False"):
            ots.SessionLoader(dataset).load_state_dict(state)
        lenient = ots.SessionLoader(dataset, strict=False)
        lenient.load_state_dict(state)
        assert keys(lenient, 1) == [(0, 5)]


def test_an_error_in_a_worker_names_a_session_that_repeats_it(corpus):
    is_built = False

    class Brittle(ots.TurnModel):
        def propose(self, scene, rng):
            assert scene.speakers < 3 or not is_built, "three is a crowd"
            return (ots.Turn(turn % scene.speakers, 0.3, 1.0) for turn in itertools.count())

    dataset = ots.SessionDataset(corpus, ots.Config(duration=5, speakers={2: 15, 3: 1}, turns=Brittle()))
    is_built = True
    with pytest.raises(
        ots.SessionError, match=r"(?s)three is a crowd.*dataset\.session\((\d+), epoch=0\)"
    ) as caught:
        keys(ots.SessionLoader(dataset, 4, 2), 50)
    index = int(str(caught.value).rsplit("dataset.session(", 1)[1].split(",")[0])
    with pytest.raises(ots.SessionError, match="three is a crowd"):
        dataset.session(index, epoch=0)


def test_a_killed_worker_raises_and_a_closed_loader_starts_new_ones(corpus):
    gc.collect()
    others = set(multiprocessing.active_children())
    loader = ots.SessionLoader(ots.SessionDataset(corpus, SHORT), 2, 2)
    batches = iter(loader)
    next(batches)
    with pytest.raises(RuntimeError, match=r"killed by signal|exited unexpectedly"):
        os.kill((set(multiprocessing.active_children()) - others).pop().pid, signal.SIGKILL)
        keys(batches, 100)
    loader.close()
    assert keys(loader, 1) == span(1, 0, 2)


@pytest.mark.parametrize("plain", [False, True], ids=["SessionLoader", "DataLoader"])
def test_kept_labels_hold_no_file_descriptors(corpus, plain):
    dataset = ots.SessionDataset(corpus, SHORT)
    batches = iter(
        DataLoader(dataset, 2, num_workers=2, collate_fn=dataset.collate)
        if plain
        else ots.SessionLoader(dataset, 2, 2)
    )
    kept = [batch.targets for batch in itertools.islice(batches, 10)]
    before = len(list(Path("/dev/fd").iterdir()))
    kept += [batch.targets for batch in itertools.islice(batches, 100)]
    assert len(list(Path("/dev/fd").iterdir())) <= before + 2


@pytest.mark.parametrize("pin_on_loader", [False, True])
def test_pinned_passes_in_between_never_send_training_back(corpus, pin_on_loader):
    dataset = ots.SessionDataset(corpus, SHORT, sessions_per_epoch=4)
    loader = ots.SessionLoader(dataset, 2)
    pin, epochs = (loader if pin_on_loader else dataset).set_epoch, []
    for pinned in (-1, -1, 0, -1):
        epochs.append(keys(loader)[0][0])
        pin(pinned)
        assert keys(loader) == span(pinned, 0, 4)
        pin(None)
    pin(7)
    pin(None)
    assert [*epochs, keys(loader)[0][0]] == [0, 1, 2, 3, 8]


def test_a_look_at_an_earlier_epoch_does_not_send_the_state_back(corpus):
    dataset = ots.SessionDataset(corpus, SHORT, sessions_per_epoch=4)
    loader, first_epoch = ots.SessionLoader(dataset, 2), ots.SessionLoader(dataset, 2)
    keys(loader)
    keys(loader, 1)
    first_epoch.set_epoch(0)
    assert keys(first_epoch) == span(0, 0, 4)
    assert (loader.state_dict()["epoch"], loader.state_dict()["sessions"]) == (1, 2)


def test_the_indexed_view_is_the_stream_epoch_after_epoch(corpus):
    dataset = ots.SessionDataset(corpus, SHORT, sessions_per_epoch=4)
    view = dataset.indexed(10)
    batches = DataLoader(view, 2, num_workers=1, collate_fn=view.collate)
    assert keys(batches) == span(0, 0, 4) + span(1, 0, 4) + span(2, 0, 2)
    assert view[-1].segments == dataset.session(1, epoch=2).segments
    assert keys(ots.SessionLoader(dataset, 4)) == span(0, 0, 4)
    with pytest.raises(ots.ConfigError, match="number of sessions"):
        dataset.indexed()
    test = ots.SessionDataset(corpus, SHORT, sessions_per_epoch=3, split="test").indexed()
    assert [(session.split, session.index) for session in test] == [("test", index) for index in range(3)]


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and uses SIGKILL")
@pytest.mark.parametrize("plain", [False, True], ids=["SessionLoader", "DataLoader"])
def test_workers_end_with_a_killed_parent(corpus, plain):
    import psutil

    # The transcripts overfill the workers' queue, on which they would wait for ever.
    dataset = ots.SessionDataset(corpus, ots.Config(duration=120, targets={"transcripts": True}))
    options = {"batch_size": 8, "num_workers": 2}
    loader = (
        DataLoader(dataset, collate_fn=dataset.collate, **options)
        if plain
        else ots.SessionLoader(dataset, **options)
    )
    started = multiprocessing.Event()

    def stall():
        for _ in loader:
            started.set()
            signal.pause()

    parent = multiprocessing.get_context("fork").Process(target=stall)
    parent.start()
    assert started.wait(60)
    workers = psutil.Process(parent.pid).children()
    parent.kill()

    def is_alive(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(workers) == 2
    assert not any(map(is_alive, workers))
