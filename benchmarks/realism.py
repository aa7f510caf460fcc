"""What a config teaches a model about your recordings, by the probe, and what each ingredient is worth.

Each test is a folder of 16 kHz audio with RTTM files, and UEM files if only parts are labelled. Ten hours
of sessions are written to a temporary folder (1.2 GB), and each seed trains for about two CPU minutes.
"""

import argparse
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import hadamard

import onthefly_sim as ots
from benchmarks.probe import SCORES, Scores, print_table, probe
from onthefly_sim.cli.options import load_config

HOURS = 10
WITHOUT: dict[str, dict[str, Any]] = {
    "domains": {"domains": None},
    "long silences": {"silence": {"mean": 0.18, "var": 0.008}},
    "noise layers": {"noise": {"layers": None}},
    "loose labels": {"bridge": 0.2, "label_padding": 0},
    "phrases": {"turn_unit": "word"},
    "speed and equalisers": {"speed": None, "effects": None},
    "rooms": {"reverb": None},
}
"""The changes that take each ingredient out."""


def score(
    corpus: ots.Corpus, config: ots.Config, tests: Sequence[Path], seeds: Sequence[int]
) -> dict[str, Scores]:
    dataset = ots.SessionDataset(corpus, config, seed=seeds[0])
    with tempfile.TemporaryDirectory() as folder:
        sessions = math.ceil(HOURS * 3600 / np.mean(config.crop or config.duration))
        ots.export_sessions(dataset, folder, sessions, jobs=1, progress=False)
        return probe(Path(folder), tests, seeds)


def ingredients(corpus: ots.Corpus, config: ots.Config, tests: Sequence[Path]) -> dict[str, Scores]:
    """How far each score rises without each ingredient.

    Each is missing from eight of sixteen runs, evenly against all others and all pairs of them (a fractional
    factorial design of resolution IV). That has a third of the noise of leaving out one at a time.
    """
    half, runs = hadamard(8)[:, 1:] < 0, []
    design = np.concatenate([half, ~half])
    for seed, row in enumerate(design):
        changed = config
        for is_missing, changes in zip(row, WITHOUT.values(), strict=True):
            changed = changed.replace(**changes) if is_missing else changed
        runs.append(list(score(corpus, changed, tests, [seed])["mean"].values()))
    rises = np.where(design.T, 1, -1) @ np.array(runs) / 8
    return {
        f"without {name}": dict(zip(SCORES, rise, strict=True))
        for name, rise in zip(WITHOUT, rises, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("store", type=Path)
    parser.add_argument("tests", type=Path, nargs="+", metavar="test")
    parser.add_argument("--config", default="diarization", help="a preset or a YAML file")
    parser.add_argument("--noise", help="a folder for `noise.source`")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ingredients", action="store_true", help="measure those instead, in sixteen runs")
    args = parser.parse_args()
    corpus, config = ots.Corpus.open(args.store), load_config(args.config)
    if args.noise:
        config = config.replace(noise={"source": args.noise})
    if args.ingredients:
        print_table(ingredients(corpus, config, args.tests))
    else:
        print_table(score(corpus, config, args.tests, args.seeds))


if __name__ == "__main__":
    main()
