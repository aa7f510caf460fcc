"""Streams thousands of hours under `ulimit -n 256` and reports what the processes hold. Linux."""

import argparse
import multiprocessing
import os
import resource
import shutil
import time
from pathlib import Path

import onthefly_sim as ots

BATCH_SIZE = 16


def private_megabytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024


def report(hours: float) -> None:
    processes = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    memory = " ".join(f"{private_megabytes(pid):5.0f}" for pid in processes if pid)
    descriptors = " ".join(f"{len(list(Path(f'/proc/{pid}/fd').iterdir())):3}" for pid in processes)
    shared = shutil.disk_usage("/dev/shm").used / 2**20
    print(f"{hours:6.0f} h   MB {memory}   descriptors {descriptors}   /dev/shm {shared:.1f} MB", flush=True)


def seek_milliseconds(dataset: ots.SessionDataset, position: int) -> float:
    loader, began = ots.SessionLoader(dataset, BATCH_SIZE, device="cpu"), time.process_time()
    for step in range(20):
        loader.load_state_dict(loader.state_dict() | {"sessions": position + step * BATCH_SIZE})
        next(iter(loader))
    return (time.process_time() - began) / 20 * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--hours", type=float, default=3000)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    corpus = ots.Corpus.open(args.store)
    endless = ots.SessionDataset(corpus, ots.Config.preset("ami"))
    for position in (10**6, 0, 10**9):
        print(f"seek to session {position:,} and one batch: {seek_milliseconds(endless, position):.1f} ms")
    config = ots.Config.preset("ami", duration=[60, 120], reverb={"prob": 0.1}, noise={"prob": 0.3})
    dataset = ots.SessionDataset(corpus, config, sessions_per_epoch=round(args.hours * 40 / 10))
    loader, hours = ots.SessionLoader(dataset, BATCH_SIZE, args.workers, "cpu"), 0.0
    for _ in range(10):
        hours += sum(int(batch.lengths.sum()) for batch in loader) / config.sample_rate / 3600
        report(hours)


if __name__ == "__main__":
    main()
