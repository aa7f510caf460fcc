"""Checks the GPU against the CPU and times it, on a generated store. Needs no audio or room library."""

import argparse
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import onthefly_sim as ots
from benchmarks import options
from benchmarks.generated_store import generate_store
from onthefly_sim.acoustics.reverb import Reverb, bank_from_arrays
from onthefly_sim.labels.formats import FORMATS

TIMED = ots.Config(duration=90, speakers=4, noise={"prob": 1})
OPTIONS = {
    name: options.OPTIONS[name]
    for name in ("speed", "telephone", "48 kHz", "stems", "drift on each speaker", "enrollment")
}
# Without those that round to steps, where a last bit would decide a whole step, and without gain control,
# which hears a shorter session's padding.
_EFFECTS = [
    {"effect": name, "prob": 0.3} for name in ("drift", "packet_loss", "clipping", "band_limit", "equaliser")
]
CHECKED = ots.Config(
    duration=[8, 12],
    speed=[0.9, 1, 1.1],
    noise={"prob": 0.7, "layers": {"breaths": {"source": "generated:breaths", "per_minute": 20}}},
    channel={"prob": 0.3, "codec": None},
    sounds={"breath": {"source": "generated:breaths", "per_minute": 10}},
    effects={"speaker": _EFFECTS, "mix": _EFFECTS},
    enrollment=1,
    stems=True,
    anechoic=True,
)


def gpu_dataset(
    corpus: ots.Corpus,
    config: ots.Config,
    sessions: int | None = None,
    resident: bool = False,
    channels: int = 1,
) -> ots.SessionDataset:
    """A dataset with reverb on every session, from decaying noise as long as the default rooms' responses."""
    rng, responses = np.random.default_rng(0), []
    rate = config.sample_rate
    for rt60 in np.linspace(*Reverb().rt60, 64):
        seconds = np.arange(round(rt60 * rate)) / rate
        tail = 0.05 * rng.normal(size=(channels, len(seconds))) * 10 ** (-3 * seconds / rt60)
        responses.append(tail + (seconds == 0))
    bank = bank_from_arrays(responses, rate, config.max_speakers)
    config = config.replace(reverb={"prob": 1})
    with mock.patch("onthefly_sim.plan.planner.open_rooms", return_value=bank):
        return ots.SessionDataset(corpus, config, sessions_per_epoch=sessions, resident=resident)


def check_against_cpu(corpus: ots.Corpus, device: torch.device) -> float:
    """The largest difference in any signal, in deterministic mode and under autocast. A host sync raises."""
    worst = 0.0
    for resident, rate in ((False, 16000), (True, 16000), (False, 8000), (True, 48000)):
        dataset = gpu_dataset(corpus, CHECKED.replace(sample_rate=rate), resident=resident)
        sessions = [dataset.session(index) for index in range(8)]
        expected = dataset.collate(sessions, "cpu")
        dataset.collate(sessions, "cuda").to(device)  # Loads resident audio and compiles the kernels.
        torch.use_deterministic_algorithms(True)
        try:
            if device.type == "cuda":
                torch.cuda.set_sync_debug_mode("error")
            with torch.autocast(device.type):
                batch = dataset.collate(sessions, "cuda").to(device)
        finally:
            torch.use_deterministic_algorithms(False)
            if device.type == "cuda":
                torch.cuda.set_sync_debug_mode("default")
        for name in ("audio", "stems", "noise", "anechoic", "enrollment", "targets"):
            worst = max(worst, float((getattr(batch, name).cpu() - getattr(expected, name)).abs().max()))
    return worst


def check_formats(corpus: ots.Corpus, device: torch.device) -> None:
    """Every batch format but lhotse's, which needs that package, from workers against the CPU."""
    for name in sorted(set(FORMATS) - {"lhotse"}):
        dataset = gpu_dataset(corpus, ots.Config(duration=10, targets={"format": name}), 4)
        (found,) = ots.SessionLoader(dataset, 4, 1, device)
        expected = dataset.collate([dataset.session(index) for index in range(4)], "cpu").to("cpu")
        fields = [dict(one) if isinstance(one, Mapping) else tuple(one) for one in (found, expected)]
        torch.testing.assert_close(*fields, atol=1e-4, rtol=0, check_device=False)
    print("all formats agree with the CPU")


def time_mixing(corpus: ots.Corpus, config: ots.Config, resident: bool) -> tuple[float, float]:
    """Median milliseconds for fresh batches of 32 to be mixed: from pinned memory, and once on the GPU."""
    dataset, times = gpu_dataset(corpus, config, resident=resident), []
    for first in range(0, 32 * 20, 32):
        batch = dataset.collate([dataset.session(index) for index in range(first, first + 32)], "cuda")
        pinned = batch.pin_memory()
        for start in (pinned, pinned.map(torch.Tensor.cuda)):
            torch.cuda.synchronize()
            began = time.perf_counter()
            start.to("cuda")
            torch.cuda.synchronize()
            times.append(time.perf_counter() - began)
    with_transfer, without = 1000 * np.median(np.reshape(times, (-1, 2)), axis=0)
    return with_transfer, without


def time_stream(corpus: ots.Corpus, config: ots.Config, resident: bool, workers: int, hours: float) -> float:
    """Seconds to deliver `hours` of fresh sessions on the GPU with their targets, worker start included."""
    dataset = gpu_dataset(corpus, config, round(hours * 3600 / 90), resident)
    began = time.perf_counter()
    for _ in ots.SessionLoader(dataset, 32, workers, "cuda"):
        pass
    torch.cuda.synchronize()
    return time.perf_counter() - began


def report_times(corpus: ots.Corpus, workers: int, hours: float) -> None:
    def mixing(name: str, config: ots.Config, resident: bool) -> None:
        torch.cuda.reset_peak_memory_stats()
        with_transfer, without = time_mixing(corpus, config, resident)
        print(
            f"{name}: 32 sessions of 90 s mixed in {without:.2f} ms, {with_transfer:.2f} with transfer; "
            f"peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
        )

    def stream(name: str, resident: bool, config: ots.Config = TIMED) -> None:
        mixing(name, config, resident)
        seconds = time_stream(corpus, config, resident, workers, hours)
        print(f"{name}: {hours:g} h on {workers} workers in {seconds:.1f} s")

    stream("default", False)
    stream("resident", True)
    stream("resident, the diarization preset", True, ots.Config.preset("diarization"))
    with mock.patch("onthefly_sim.render.renderer.RESIDENT_NOISE_BYTES", 0):
        stream("default, as with noise too large to stay on the GPU", False)
    with mock.patch("onthefly_sim.render.backends.device.triton_kernels", return_value=None):
        stream("resident, without Triton", True)
    for name, changes in OPTIONS.items():
        mixing(f"resident, {name}", TIMED.replace(**changes), True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=1000)
    parser.add_argument("--workers", type=int, default=max(1, (os.cpu_count() or 1) - 2))
    args = parser.parse_args()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with tempfile.TemporaryDirectory() as folder:
        corpus = ots.Corpus.open(generate_store(Path(folder) / "store", speakers=64, seconds_per_speaker=120))
        name = (
            torch.cuda.get_device_name()
            if device.type == "cuda"
            else "No GPU: its code runs on the CPU, untimed"
        )
        print(f"{name}; torch {torch.__version__}")
        difference = check_against_cpu(corpus, device)
        print(f"largest difference from the CPU: {difference:.1e}")
        if difference > 1e-4:
            raise SystemExit("that is over 1e-4")
        check_formats(corpus, device)
        if device.type == "cuda":
            report_times(corpus, args.workers, args.hours)


if __name__ == "__main__":
    main()
