"""How closely sessions meet their ratios, measured from their segments."""

import argparse
from typing import Any

import numpy as np

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator

FRAMES_PER_SECOND = 1000
TABLE_1 = {"ami": 139, "callhome": 109}


def talkers(session: ots.Session) -> np.ndarray:
    """How many talk in each millisecond. It uses the public segments and none of the library's arithmetic."""
    changes = np.zeros(round(session.duration * FRAMES_PER_SECOND) + 1, np.int8)
    for _, start, end in session.segments:
        changes[round(start * FRAMES_PER_SECOND)] += 1
        changes[round(end * FRAMES_PER_SECOND)] -= 1
    return np.cumsum(changes[:-1], dtype=np.int8)


def delivered(session: ots.Session) -> tuple[float, float]:
    count = talkers(session)
    speech = np.count_nonzero(count)
    return 1 - speech / len(count), np.count_nonzero(count > 1) / speech


def sessions(
    corpus: ots.Corpus, count: int, preset: str = "ami", seed: int = 0, **changes: Any
) -> list[ots.Session]:
    simulator = Simulator(corpus, ots.Config.preset(preset, **changes), seed)
    return [simulator.session(index) for index in range(count)]


def misses(made: list[ots.Session]) -> np.ndarray:
    """float64 [sessions, 2]: the distance of each session from its own silence and overlap target."""
    return np.abs([np.subtract(delivered(one), (one.target_silence, one.target_overlap)) for one in made])


def own_targets(corpus: ots.Corpus, turns: str) -> None:
    print("Miss of a session's own targets (AMI, 4 speakers, 1,000 sessions): mean silence, overlap; worst")
    for duration in (20, 90, 600):
        found = misses(sessions(corpus, 1000, duration=duration, turns=turns))
        print(f"  {duration:4} s  {found[:, 0].mean():.5f} {found[:, 1].mean():.5f}; {found.max():.4f}")


def table_1(corpus: ots.Corpus, turns: str) -> None:
    print("Table 1 of Park et al. (600 s, median over 21 seeds): error of the mean, and of the variance")
    for preset, count in TABLE_1.items():
        config = ots.Config.preset(preset)
        means, variances = np.array([(ratio.mean, ratio.var) for ratio in (config.silence, config.overlap)]).T
        runs = np.array(
            [
                list(map(delivered, sessions(corpus, count, preset, seed, duration=600, turns=turns)))
                for seed in range(21)
            ]
        )
        mean_error = np.median(np.abs(runs.mean(1) - means), axis=0)
        variance_error = np.median(np.abs(runs.var(1) / variances - 1), axis=0)
        for name, mean, variance in zip(("silence", "overlap"), mean_error, variance_error, strict=True):
            print(f"  {preset:9}{name:8} {mean:.4f} {variance:.1%}")


def spread(corpus: ots.Corpus, turns: str) -> None:
    print("Share of silent and of overlapped time in each tenth of a session (4,000 sessions)")
    for duration in (20, 90):
        tenths = (
            talkers(one).reshape(10, -1) for one in sessions(corpus, 4000, duration=duration, turns=turns)
        )
        shares = np.mean([((count == 0).mean(1), (count > 1).mean(1)) for count in tenths], axis=0)
        for name, row in zip(("silence", "overlap"), shares, strict=True):
            print(f"  {duration:4} s {name:8}", *(f"{share:.3f}" for share in row))


def mean_miss(corpus: ots.Corpus, **settings: Any) -> str:
    try:
        return f"{misses(sessions(corpus, 60, **settings)).mean(0).max():.4f}"
    except ots.ConfigError:
        return "refused"


def sweep(corpus: ots.Corpus, turns: str) -> None:
    overlaps = (0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
    for duration, speakers in ((90, 4), (90, 2), (20, 4), (20, 2)):
        print(f"Mean miss, the larger of the two, at {duration} s with {speakers} speakers; overlap across")
        print("  silence", *(f"{overlap:6}" for overlap in overlaps))
        for silence in (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9):
            settings = {
                "duration": duration,
                "speakers": speakers,
                "turns": turns,
                "silence": {"mean": silence, "var": 0},
            }
            print(f"  {silence:7}", *(mean_miss(corpus, overlap=overlap, **settings) for overlap in overlaps))


def units(corpus: ots.Corpus, turns: str) -> None:
    print("Miss with larger units (AMI's ratios, 3 speakers, 1,000 sessions): mean; 99th percentile")
    for unit in ("phrase", "utterance"):
        for duration in (10, 30, 90) if unit == "phrase" else (30, 90):
            made = sessions(corpus, 1000, duration=duration, speakers=3, turns=turns, turn_unit=unit)
            found = misses(made).max(axis=1)
            print(f"  {unit:10}{duration:3} s  {found.mean():.4f}; {np.quantile(found, 0.99):.3f}")


def high_overlap(corpus: ots.Corpus, turns: str) -> None:
    print(
        "Sessions that miss a ratio by over .05, and the worst miss (2 speakers, silence .05, 1,000 sessions)"
    )
    for duration in (4, 10):
        for overlap in (0.8, 0.9, 1):
            ratios = {"silence": {"mean": 0.05, "var": 0}, "overlap": {"mean": overlap, "var": 0}}
            found = misses(sessions(corpus, 1000, duration=duration, speakers=2, turns=turns, **ratios)).max(
                axis=1
            )
            print(f"  {duration:3} s {overlap:4}  {np.mean(found > 0.05):.1%} {found.max():.3f}")


def main() -> None:
    parts = {part.__name__: part for part in (own_targets, table_1, spread, sweep, units, high_overlap)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--turns", default="closed_loop", help="the turn model")
    args = parser.parse_args()
    for name in args.only:
        parts[name](ots.Corpus.open(args.store), args.turns)


if __name__ == "__main__":
    main()
