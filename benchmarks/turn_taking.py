"""How like real turn-taking a fitted config is: fit every other recording, and score against both halves."""

import argparse
import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import onthefly_sim as ots
from benchmarks.exactness import misses
from onthefly_sim.cli.main import main as command
from onthefly_sim.io.rttm import read_rttm
from onthefly_sim.simulator import Simulator

HEADER = "half seed   kB  plan ms  silence  overlap  mean miss  worst  pause  overlap  segment    AUC"


def write_rttm(path: Path, recordings: Mapping[str, Sequence[tuple[str, float, float]]]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for name, segments in recordings.items():
            for speaker, start, end in segments:
                print(
                    f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>", file=file
                )
    return path


def trial(args: argparse.Namespace, fitted: Path, unseen: Path, config: Path, seed: int) -> str:
    """One row from `plan ms` on. Silence and overlap are the simulated mean less the fitted windows'."""
    simulator = Simulator(ots.Corpus.open(args.store), ots.Config.load(config), seed)
    began = time.process_time()
    made = [simulator.session(index) for index in range(args.sessions)]
    milliseconds = (time.process_time() - began) * 1000 / args.sessions
    simulated = write_rttm(config.with_name("simulated.rttm"), {str(one.index): one.segments for one in made})
    scoring = [sys.executable, args.scorer, fitted, unseen, simulated, "--window", str(args.window)]
    score = subprocess.run(scoring, check=True, capture_output=True, text=True).stdout
    real, got = np.array(re.findall(r"silence (\S+) .* overlap (\S+) ", score), float)
    pause, overlap, segment, auc = re.findall(r"(?:distance|AUC): (\S+)", score)
    missed = misses(made)
    return (
        f"{milliseconds:8.2f} {got[0] - real[0]:+8.4f} {got[1] - real[1]:+8.4f} {missed.mean(0).max():10.5f} "
        f"{missed.max():6.4f} {pause:>6} {overlap:>8} {segment:>8} {auc:>6}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("scorer", help="a script that takes FITTED UNSEEN SIMULATED")
    parser.add_argument("rttm", nargs="+", help="a folder for each set")
    parser.add_argument("--window", type=float, default=90)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument(
        "--halves", type=int, nargs="+", choices=(0, 1), default=[0], help="0 starts with the first"
    )
    args = parser.parse_args()
    for folder in args.rttm:
        print(f"{folder}\n{HEADER}")
        recordings = list(read_rttm(folder).items())
        with tempfile.TemporaryDirectory() as scratch:
            config = Path(scratch, "fitted.yaml")
            halves = [write_rttm(Path(scratch, f"{half}.rttm"), dict(recordings[half::2])) for half in (0, 1)]
            for half in args.halves:
                with contextlib.redirect_stdout(io.StringIO()):
                    if command(
                        ["fit", str(halves[half]), "--out", str(config), "--window", str(args.window)]
                    ):
                        sys.exit(1)
                for seed in args.seeds:
                    row = trial(args, halves[half], halves[1 - half], config, seed)
                    print(f"{half:4} {seed:4} {config.stat().st_size / 1000:4.0f} {row}", flush=True)


if __name__ == "__main__":
    main()
