"""Opening, pickling, planning and worker memory on indexes of LibriSpeech's size and ten times that.

python -m benchmarks.large_index STORE [--sessions 100000]

The indexes repeat STORE's word timings, so that planning has the same work. Their audio is a sparse
file, and the larger needs 2 GB in the temporary folder. Memory is read from Linux's /proc.
"""

import argparse
import multiprocessing
import os
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

import onthefly_sim as ots
from onthefly_sim.io.audio_buffer import PADDING
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store
from onthefly_sim.store.writer import StoreWriter

WORDS, SPEAKERS = 10_000_000, 2400


def write_index(small: Store, folder: Path, scale: int) -> None:
    copies, rows = -(-WORDS * scale // len(small.words)), len(small.utterances)
    buffer = int((small.utterances[:, layout.SAMPLES] + PADDING).sum())
    text = small.text(range(len(small.words)))
    folder.mkdir()
    with StoreWriter(folder, small.sample_rate) as writer:
        writer.speakers.update({f"speaker{i}": i for i in range(SPEAKERS * scale)})
        writer.begin_recording("generated")
        for copy in range(copies):
            table = small.utterances.copy()
            table[:, layout.BUFFER_START] += copy * buffer
            table[:, layout.FIRST_WORD] += copy * len(small.words)
            table[:, layout.SPEAKER] = (copy * rows + np.arange(rows)) * SPEAKERS * scale // (copies * rows)
            table[:, layout.RECORDING] = 0
            writer.append("utterances", table)
            writer.append_strings("text", text)
            for name in ("words", "level", "background", "gain"):
                writer.append(name, getattr(small, name))
        os.truncate(layout.array_path(folder, "audio"), 2 * (PADDING + copies * buffer))
        writer.finish()


def dataset_of(path: Path) -> ots.SessionDataset:
    return ots.SessionDataset(ots.Corpus.open(path), ots.Config(duration=90, speakers=4), seed=0)


def planning_ms(dataset: ots.SessionDataset, first: int, count: int = 300) -> float:
    start = time.process_time()
    for index in range(first, first + count):
        dataset.session(index)
    return 1000 * (time.process_time() - start) / count


def private_megabytes() -> float:
    fields = Path("/proc/self/status").read_text().split()
    return int(fields[fields.index("RssAnon:") + 1]) / 1024


def worker_memory(dataset: ots.SessionDataset, sessions: int) -> list[float]:
    """Private memory after a hundredth, a tenth, half and all of the sessions."""
    readings = []
    for index in range(1, sessions + 1):
        dataset.session(index)
        if index in (sessions // 100, sessions // 10, sessions // 2, sessions):
            readings.append(round(private_megabytes(), 1))
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--sessions", type=int, default=100_000)
    args = parser.parse_args()
    small = dataset_of(args.store)
    planning_ms(small, 0)
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "store")
            write_index(Store(args.store), path, scale)
            start = time.perf_counter()
            corpus = ots.Corpus.open(path)
            opened = time.perf_counter()
            large = dataset_of(path)
            print(corpus.summary().splitlines()[1].strip())
            print(
                f"  open: {1000 * (opened - start):.1f} ms; pickled dataset: {len(pickle.dumps(large))} bytes"
            )
            rounds = [[planning_ms(dataset, 1000 * i) for dataset in (large, small)] for i in range(1, 6)]
            slow, quick = np.median(rounds, axis=0)
            print(f"  planning: {slow:.2f} ms against {quick:.2f} ms on STORE ({slow / quick:.2f}x)")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                readings = pool.apply(worker_memory, (large, args.sessions))
            print(
                f"  a worker's private MB after 1%, 10%, 50%, 100% of {args.sessions:,} sessions: {readings}"
            )


if __name__ == "__main__":
    main()
