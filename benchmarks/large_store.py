"""Whole-path speed on a store many times as large: in the page cache, and when none of it is. Linux."""

import argparse
import gc
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import onthefly_sim as ots
from benchmarks.speed import CLEAN
from benchmarks.yardsticks import rate, stream
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store
from onthefly_sim.store.writer import StoredUtterance, StoreWriter


def multiply(store: Store, copies: int, folder: Path) -> None:
    """Write each utterance `copies` times, for that many times the speakers."""
    with StoreWriter(folder, store.sample_rate) as writer:
        writer.begin_recording("copies")
        for copy in range(copies):
            for number, row in enumerate(store.utterances):
                words = np.arange(row[layout.WORDS]) + row[layout.FIRST_WORD]
                sound = store.samples(number), store.words[words], store.text(words), store.level[number]
                writer.add(StoredUtterance(f"{copy}-{row[layout.SPEAKER]}", *sound, store.background[number]))
        writer.finish()


def measure(store: str, copies: int, folder: Path) -> None:
    multiply(Store(store), copies, folder)
    audio = layout.array_path(folder, "audio")
    print(f"{copies} times the corpus, {audio.stat().st_size / 1e9:.1f} GB")
    small, large = (stream(ots.Corpus.open(path), CLEAN) for path in (store, folder))
    for stage in ("at first", "later"):
        usual, speed = np.median([(rate(small, 0.2), rate(large, 0.2)) for _ in range(9)], axis=0)
        print(f"  cached, {stage}: {speed:,.0f}x, {usual / speed:.2f} times the cost of the small store")
        rate(large, 4)
    del large
    gc.collect()
    # The few sessions read next touch a small part of the file, so nearly every read goes to the disk.
    with audio.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    cold, began = stream(ots.Corpus.open(folder), CLEAN), time.perf_counter()
    seconds = sum(cold() for _ in range(4))
    print(f"  not cached: {seconds / (time.perf_counter() - began):,.0f}x by the wall clock")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--copies", type=int, nargs="+", default=[10, 50])
    parser.add_argument("--scratch", help="a folder on the disk to be measured")
    args = parser.parse_args()
    torch.set_num_threads(1)
    for copies in args.copies:
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            measure(args.store, copies, Path(folder))


if __name__ == "__main__":
    main()
