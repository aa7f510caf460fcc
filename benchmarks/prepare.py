"""`prepare` against the FLAC yardstick, and its memory as the hours grow.

python -m benchmarks.prepare AUDIO_FOLDER ALIGNMENTS [--copies 10 30]

Each size is that many linked copies of the corpus, with its words in one CTM.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onthefly_sim as ots
from benchmarks.yardsticks import flac_reader, rate
from onthefly_sim.base.cores import usable_cores
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store

ROUNDS = 5


def run_prepare(*arguments: object) -> tuple[float, float, float, float]:
    """CPU, kernel and wall seconds, and peak megabytes, of the whole command with its start-up."""
    command = [sys.executable, "-m", "onthefly_sim", "prepare", "--no-progress", *map(str, arguments)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return (
        usage.ru_utime + usage.ru_stime,
        usage.ru_stime,
        time.perf_counter() - start,
        usage.ru_maxrss / 1024,
    )


def write_copies(store: Store, folder: Path, copies: int) -> None:
    folder.mkdir()
    with (folder / "words.ctm").open("w") as ctm:
        for copy in range(copies):
            for number, row in enumerate(store.utterances):
                file, offset = (
                    Path(store.source_root, store.files[row[layout.RECORDING]]),
                    store.origin(number)[1],
                )
                link = folder / f"{store.speakers[row[layout.SPEAKER]]}x{copy}" / f"{copy}x{file.name}"
                link.parent.mkdir(exist_ok=True)
                if not link.exists():
                    link.symlink_to(file)
                ids = range(row[layout.FIRST_WORD], row[layout.FIRST_WORD] + row[layout.WORDS])
                for (start, end), word in zip(
                    store.words[ids] / store.sample_rate, store.text(ids), strict=True
                ):
                    ctm.write(f"{link.stem} 1 {offset + start:.3f} {end - start:.3f} {word}\n")


def time_prepare(title: str, audio: Path, hours: float, *arguments: object) -> None:
    walls = []
    for jobs in (["--jobs", 1], []):
        runs, yardsticks = [], []
        for _ in range(ROUNDS if hours < 5 else 1):
            with tempfile.TemporaryDirectory() as scratch:
                yardsticks.append(rate(flac_reader(audio)))
                runs.append(run_prepare(*arguments, Path(scratch, "store"), *jobs))
        cpu, kernel, wall, megabytes = sorted(runs)[len(runs) // 2]
        speed, yardstick = hours * 3600 / cpu, sorted(yardsticks)[len(runs) // 2]
        print(
            f"{title}, {hours:.1f} h, {'one thread' if jobs else 'all cores'}: {speed:,.0f}x per core = "
            f"{speed / yardstick:.2f} FLAC yardsticks of {yardstick:,.0f}x; {kernel / cpu:.0%} kernel; "
            f"{wall:.1f} s wall; {megabytes:.0f} MB"
        )
        walls.append(wall)
    print(f"{title}: {walls[0] / walls[1]:.2f}x on {usable_cores()} cores, if nothing else was running")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("alignments", type=Path)
    parser.add_argument("--copies", type=int, nargs="*", default=[10, 30])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        index = Store(
            ots.prepare(
                args.audio, scratch / "index", alignments=args.alignments, index_only=True, progress=False
            )
        )
        hours = index.utterances[:, layout.SAMPLES].sum() / index.sample_rate / 3600
        time_prepare("as given", args.audio, hours, "--alignments", args.alignments, args.audio)
        for copies in args.copies:
            write_copies(index, scratch / f"copies{copies}", copies)
            time_prepare(f"{copies} copies", args.audio, hours * copies, scratch / f"copies{copies}")


if __name__ == "__main__":
    main()
