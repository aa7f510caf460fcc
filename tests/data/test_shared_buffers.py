"""Batches leave workers whole and outside /dev/shm, also where the platform lacks something."""

import itertools
import os
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import onthefly_sim as ots
from onthefly_sim.data import batch as batches
from onthefly_sim.data import shared_buffers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs anonymous memory files")


@pytest.fixture(scope="module")
def dataset(corpus):
    """Batches of two are large enough to be views of a buffer, and their sizes vary widely."""
    return ots.SessionDataset(corpus, ots.Config(duration=[9, 60]), sessions_per_epoch=24, split="test")


def loader(dataset, **options):
    return DataLoader(dataset, 2, num_workers=1, collate_fn=dataset.collate, **options)


def assert_whole(dataset, kept):
    assert kept
    for batch in kept:
        assert torch.equal(batch.audio, dataset.collate([*map(dataset.session, batch.index)], "cpu").audio)


def mapped_buffers():
    return Path("/proc/self/maps").read_text().count("memfd:onthefly_sim")


@on_linux
@pytest.mark.parametrize("step", [1, 5])
def test_kept_batches_stay_whole_and_the_buffers_are_few_and_freed(dataset, monkeypatch, step):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    before, kept = mapped_buffers(), list(itertools.islice(loader(dataset), 0, None, step))
    assert not any(batch.audio.is_shared() for batch in kept)
    assert_whole(dataset, kept)
    assert mapped_buffers() - before <= 7
    del kept
    assert mapped_buffers() <= before


@on_linux
@pytest.mark.parametrize("limit", [10**11, 10**5])
def test_a_limit_on_file_size(dataset, limit):
    import resource

    limited = loader(
        dataset, worker_init_fn=lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert_whole(dataset, list(itertools.islice(limited, 2)))


def test_a_platform_without_memory_files(dataset, monkeypatch):
    monkeypatch.setattr(shared_buffers, "HAS_MEMORY_FILES", False)
    monkeypatch.delattr("multiprocessing.reduction.DupFd", raising=False)
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", "file_system")
    assert_whole(dataset, list(itertools.islice(loader(dataset), 2)))


def test_a_large_tensor_is_pinned_whole_on_threads(monkeypatch):
    # Pinning needs a GPU, and the copy does not.
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *shape, pin_memory=False, **options: empty(*shape, **options))
    audio = torch.arange(3 * batches.BYTES_PER_THREAD // 8 + 1)[None]
    pinned = ots.Batch({"audio": audio}).pin_memory().audio
    assert torch.equal(pinned, audio)
    assert pinned.data_ptr() != audio.data_ptr()
