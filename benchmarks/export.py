"""How fast `export` writes sessions on one core: audio, every label file and every manifest."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onthefly_sim as ots
from benchmarks.yardsticks import flac_reader, rate
from onthefly_sim.io.audio_writer import AudioFormat
from onthefly_sim.simulator import Simulator

SECONDS = 90
WET = {"reverb": {"prob": 1}, "noise": {"prob": 1}}
CASES: dict[str, tuple[dict, AudioFormat | None]] = {
    "clean, WAV": ({}, "wav"),
    "reverb and noise, WAV": (WET, "wav"),
    "clean, FLAC": ({}, "flac"),
    "no audio": ({}, None),
}


def speed(
    simulator: Simulator, audio_format: AudioFormat | None, sessions: int, scratch: Path | None
) -> float:
    """Audio seconds per CPU second, user and system."""
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        start = time.process_time()
        ots.export_sessions(simulator, out, sessions, audio_format=audio_format, jobs=1, progress=False)
        return sessions * SECONDS / (time.process_time() - start)


def command_speed(store: Path, sessions: int, scratch: Path | None) -> float:
    """The same for the whole clean command, with its start-up and its worker processes."""
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        options = ["export", store, out, "--config=ami", f"--sessions={sessions}", "--no-progress"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "onthefly_sim", *options], check=True, stdout=subprocess.DEVNULL
        )
        return sessions * SECONDS / (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def disk_speed(sessions: int, scratch: Path | None) -> float:
    """The same for only writing as many bytes as the WAV files hold."""
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        samples, start = b"\1\0" * 16_000 * SECONDS, time.process_time()
        for number in range(sessions):
            Path(out, str(number)).write_bytes(samples)
        return sessions * SECONDS / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("flac", type=Path, help="a folder of LibriSpeech files, for the yardstick")
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to write to")
    args = parser.parse_args()
    corpus = ots.Corpus.open(args.store)
    print(f"Times real time per core: {SECONDS} s, 4 speakers, 16 kHz, median of 3")
    for name, (changes, audio_format) in CASES.items():
        simulator = Simulator(corpus, ots.Config.preset("ami", duration=SECONDS, **changes))
        speed(simulator, audio_format, 3, args.scratch)
        median = sorted(speed(simulator, audio_format, args.sessions, args.scratch) for _ in range(3))[1]
        print(f"  {name:22} {median:8,.0f}   (reading FLAC: {rate(flac_reader(args.flac)):,.0f})")
    count = 5 * args.sessions
    print(
        f"The whole command, {count:,} clean sessions: {command_speed(args.store, count, args.scratch):,.0f}"
    )
    print(f"Only writing their bytes: {disk_speed(count, args.scratch):,.0f}")


if __name__ == "__main__":
    main()
