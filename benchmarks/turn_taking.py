"""How real turn-taking is: fit or replay every other recording, and score against both halves."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import onthefly_sim as ots
from benchmarks.exactness import misses
from onthefly_sim.fitting.stats import WindowSet, distance
from onthefly_sim.fitting.tell_apart import tell_apart
from onthefly_sim.fitting.windows import DURATIONS, cut_windows
from onthefly_sim.simulator import Simulator
from onthefly_sim.timeline import Segment
from onthefly_sim.turns.labels import read_labels

HEADER = "half model      seed  plan ms  silence  overlap  worst miss  pause  overlap  segment    AUC"


def write_half(folder: Path, recordings: dict[str, list[Segment]], half: int) -> Path:
    lines = [
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for name, segments in list(recordings.items())[half::2]
        for speaker, start, end in segments
    ]
    (path := folder / f"{half}.rttm").write_text("".join(lines), encoding="utf-8")
    return path


def most_overlapped(rttm: str, count: int | None) -> dict[str, list[Segment]]:
    """So many of the recordings, or all, in name order."""
    overlap = {one.name: one.timeline.ratios(one.spans[0][1])[1] for one in read_labels(rttm)}
    chosen = sorted(overlap, key=overlap.__getitem__, reverse=True)[:count]
    return {name: segments for name, segments in ots.read_rttm(rttm).items() if name in chosen}


def trial(simulator: Simulator, count: int, fitted: WindowSet, unseen: WindowSet) -> str:
    """One row from `plan ms` on. Silence and overlap are the simulated mean less the fitted windows'."""
    began = time.process_time()
    sessions = [simulator.session(index) for index in range(count)]
    milliseconds = (time.process_time() - began) * 1000 / count
    # Without regions, a short session is cut as a short real recording is.
    labels = [one._replace(regions=None) for one in WindowSet.of_sessions(sessions).conversations]
    made = WindowSet(labels, list(cut_windows(labels, fitted.windows[0].seconds)))
    silence, overlap = (
        made.by_window[name].mean() - fitted.by_window[name].mean() for name in ("silence", "overlap")
    )
    distances = " ".join(f"{distance(name, fitted, made):8.3f}" for name in DURATIONS)
    auc = tell_apart(unseen.features, made.features) or np.nan
    worst = misses(sessions).max()
    return f"{milliseconds:8.2f} {silence:+8.4f} {overlap:+8.4f} {worst:9.4f} {distances} {auc:6.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("rttm", nargs="+", help="a folder for each set")
    parser.add_argument("--window", type=float, default=90)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--most-overlapped", type=int, metavar="N", help="use only these recordings of a set")
    args = parser.parse_args()
    corpus = ots.Corpus.open(args.store)
    for rttm in args.rttm:
        recordings = most_overlapped(rttm, args.most_overlapped)
        with tempfile.TemporaryDirectory() as scratch:
            paths = [write_half(Path(scratch), recordings, half) for half in (0, 1)]
            halves = [
                WindowSet(labels, list(cut_windows(labels, args.window)))
                for labels in map(read_labels, paths)
            ]
            print(
                f"{rttm}: real against real, AUC {tell_apart(*(half.features for half in halves))}\n{HEADER}"
            )
            for half, path in enumerate(paths):
                replay, whole = {"model": "replay", "rttm": path}, len(halves[half].conversations)
                for name, config, count in (
                    ("fitted", ots.fit(path, args.window), args.sessions),
                    ("windows", ots.Config(duration=args.window, turns=replay), args.sessions),
                    ("recordings", ots.Config(turns=replay | {"order": "recordings"}), whole),
                ):
                    for seed in args.seeds:
                        row = trial(Simulator(corpus, config, seed), count, halves[half], halves[1 - half])
                        print(f"{half:4} {name:10} {seed:4} {row}", flush=True)


if __name__ == "__main__":
    main()
