"""The wide table: one core's speed for every model, format, size and interface, and start-up costs.

Each row runs in a fresh process, so its peak memory is its own.
"""

import argparse
import itertools
import logging
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import onthefly_sim as ots
from benchmarks.yardsticks import fft_round_trip, rate, stream
from onthefly_sim.config.files import preset_names
from onthefly_sim.labels.formats import FORMATS

WET = {"reverb": {"prob": 1}, "noise": {"prob": 1}}


def rows() -> dict[str, dict[str, tuple[ots.Config, int]]]:
    """By section and name: a config, and a batch size."""
    clean = ots.Config.preset("ami")
    wet = clean.replace(**WET)
    sizes = {}
    for name, config in (("clean", clean), ("reverb and noise", wet)):
        for seconds in (5, 10, 20, 90, 900, 3600):
            sizes[f"{name}, {seconds} s"] = config.replace(duration=seconds), max(1, min(64, 1440 // seconds))
        for speakers in (1, 16):
            sizes[f"{name}, {speakers} speakers"] = config.replace(speakers=speakers), 16
        for batch_size in (1, 256):
            sizes[f"{name}, batches of {batch_size}"] = config, batch_size
    return {
        "presets": {
            name: (ots.Config.preset(name), 2 if name == "libricss" else 16) for name in preset_names()
        },
        "formats": {name: (clean.replace(targets={"format": name}), 16) for name in FORMATS},
        "sizes": sizes,
    }


def time_row(store: str, config: ots.Config, batch_size: int) -> tuple[float, float, float]:
    """Times real time, FFT yardsticks, and the peak megabytes beyond those of an idle dataset."""
    torch.set_num_threads(1)
    corpus, yardstick = ots.Corpus.open(store), fft_round_trip()
    ots.SessionDataset(corpus, config)
    idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work = stream(corpus, config, batch_size)
    work(), work()
    speed, fft = sorted((rate(work), rate(yardstick, 0.05)) for _ in range(5))[2]
    return speed, speed / fft, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle) / 1024


def wall_rate(batches: Any, count: int) -> float:
    """Audio seconds per wall second, for batches of 16 sessions of 90 s, once the first few have come."""
    batches = iter(batches)
    for _ in itertools.islice(batches, 12):
        pass
    began = time.perf_counter()
    for batch in itertools.islice(batches, count):
        batch.to("cpu")
    return count * 16 * 90 / (time.perf_counter() - began)


def lightning_rate(corpus: ots.Corpus, config: ots.Config, workers: int, count: int) -> float:
    import pytorch_lightning as pl

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    times = []

    class Idle(pl.LightningModule):
        def training_step(self, batch: ots.Batch) -> None:
            times.append(time.perf_counter())

        def configure_optimizers(self) -> None:
            return None

    data = ots.SessionDataModule(corpus, config, 16, num_workers=workers, val_sessions=0)
    pl.Trainer(max_epochs=1, limit_train_batches=count + 13, accelerator="cpu", barebones=True).fit(
        Idle(), data
    )
    return count * 16 * 90 / (times[-1] - times[12])


def interfaces(store: str) -> None:
    print("\ninterfaces: wall-clock times real time with 0, 1 and 2 workers")
    corpus = ots.Corpus.open(store)
    for kind, changes, count in (("clean", {}, 150), ("reverb and noise", WET, 60)):
        dataset = ots.SessionDataset(corpus, config := ots.Config.preset("ami", **changes))
        found: dict[str, list[float]] = {"SessionLoader": [], "DataLoader": [], "Lightning": []}
        for workers in (0, 1, 2):
            plain = torch.utils.data.DataLoader(dataset, 16, num_workers=workers, collate_fn=dataset.collate)
            found["SessionLoader"].append(wall_rate(ots.SessionLoader(dataset, 16, workers, "cpu"), count))
            found["DataLoader"].append(wall_rate(plain, count))
            found["Lightning"].append(lightning_rate(corpus, config, workers, count))
        for name, rates in found.items():
            print(f"  {name + ', ' + kind:34}", *(f"{value:8,.0f}x" for value in rates))


def start_up(store: str) -> None:
    print("\nstart-up: wall seconds of a new process")
    dataset = f"ots.SessionDataset(ots.Corpus.open({store!r}), ots.Config(**{WET}))"
    first_batch = f"next(iter(ots.SessionLoader({dataset}, 16)))"
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "ONTHEFLY_SIM_CACHE": f"{folder}/cache",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
        }

        def seconds(*arguments: str) -> float:
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            return time.perf_counter() - began

        def command(*arguments: str) -> Callable[[], float]:
            return lambda: seconds("-m", "onthefly_sim", *arguments)

        ami = (store, "--config", "ami")
        steps = {
            "import onthefly_sim": lambda: seconds("-c", "import onthefly_sim"),
            "import torch": lambda: seconds("-c", "import torch"),
            "first batch ever, with rooms": lambda: seconds(
                "-c", f"import onthefly_sim as ots; {first_batch}"
            ),
            "first batch of a later run": lambda: seconds("-c", f"import onthefly_sim as ots; {first_batch}"),
            "info": command("info", store),
            "stats, 1,000 sessions": command("stats", *ami, "--sessions", "1000"),
            "export 1,000 RTTMs": command(
                "export", *ami, f"{folder}/labels", "--sessions", "1000", "--no-audio"
            ),
            "fit those": command(
                "fit", f"{folder}/labels/rttm", "--window", "90", "--out", f"{folder}/fit.yaml"
            ),
            "export 100 with audio": command("export", *ami, f"{folder}/audio", "--sessions", "100"),
            "preview": command("preview", *ami, "--out", f"{folder}/page.html"),
            "demo": command("demo", "--out", f"{folder}/demo"),
        }
        for name, step in steps.items():
            print(f"  {name:34}{step():6.2f} s")


def main() -> None:
    sections = ["presets", "formats", "sizes", "start-up", "interfaces"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    args = parser.parse_args()
    store = str(args.store.resolve())
    ots.SessionDataset(ots.Corpus.open(store), ots.Config(duration=5, **WET))
    for section, cases in rows().items():
        if section in args.only:
            print(f"\n{section}: times real time on one core, FFT yardsticks, peak memory over idle")
            for name, case in cases.items():
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    speed, yardsticks, megabytes = pool.apply(time_row, (store, *case))
                print(f"  {name:34}{speed:8,.0f}x {yardsticks:6.2f} {megabytes:6,.0f} MB", flush=True)
    if "start-up" in args.only:
        start_up(store)
    if "interfaces" in args.only:
        interfaces(store)


if __name__ == "__main__":
    main()
