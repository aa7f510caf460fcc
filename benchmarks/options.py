"""What each option costs on one core, alone on a clean mix and alone on top of reverb and noise.

An option and its baseline are timed in turns, so that the machine's drift drops out of their ratio.
"""

import argparse
import multiprocessing
from pathlib import Path
from typing import Any

import numpy as np
import torch

import onthefly_sim as ots
from benchmarks.table import WET
from benchmarks.yardsticks import rate, stream

OPTIONS: dict[str, dict[str, Any]] = {
    "nothing more": {},
    "speed": {"speed": [0.9, 1.0, 1.1]},
    "telephone": {"channel": {"prob": 1}},
    "wideband": {"channel": {"prob": 1, "band_hz": [50, 7000], "codec": None}},
    "8 kHz": {"sample_rate": 8000},
    "24 kHz": {"sample_rate": 24000},
    "44.1 kHz": {"sample_rate": 44100},
    "48 kHz": {"sample_rate": 48000},
    "equaliser on each speaker": {"effects": {"speaker": ["equaliser"]}},
    "drift on each speaker": {"effects": {"speaker": ["drift"]}},
    "gain control and gate": {"effects": {"mix": ["gain_control", "gate"]}},
    "telephone effect": {"effects": {"mix": ["telephone"]}},
    "phrases": {"turn_unit": "phrase"},
    "breaths": {"sounds": {"breath": {"source": "generated:breaths", "before_turns": 0.5}}},
    "enrollment": {"enrollment": 3},
    "stems": {"stems": True},
    "anechoic": {"anechoic": True},
}
WET_OPTIONS: dict[str, dict[str, Any]] = {
    "moving speakers": {"reverb": {"move_prob": 0.3}},
    "directional microphone": {"reverb": {"microphones": {"directivity": "cardioid"}}},
    "noise events": {"noise": {"events": {}}},
    "a noise layer": {"noise": {"layers": {"activity": {"source": "generated:activity"}}}},
    "noise in the room": {"noise": {"in_room": 1}},
    "codec": {"effects": {"mix": ["codec"]}},
    "8 microphones": {"reverb": {"microphones": {"count": 8}}},
}


def time_option(
    store: Path, baseline: ots.Config, changes: dict[str, Any], rounds: int
) -> tuple[float, float]:
    """Times real time with the option, and its cost over the baseline's: medians of the rounds."""
    torch.set_num_threads(1)
    corpus = ots.Corpus.open(store)
    works = [
        stream(corpus, config, 1 if "codec" in str(changes.get("effects")) else 8)
        for config in (baseline, baseline.replace(**changes))
    ]
    for work in works:
        work(), work()
    without, with_it = np.array([[rate(work) for work in works] for _ in range(rounds)]).T
    return float(np.median(with_it)), float(np.median(without / with_it))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--responses", help="a folder of measured room responses")
    parser.add_argument("--noise", help="a folder of noise recordings")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    clean, wet_options = ots.Config.preset("ami"), OPTIONS | WET_OPTIONS
    if args.responses:
        wet_options["measured rooms"] = {"reverb": {"source": args.responses}}
    if args.noise:
        wet_options["recorded noise"] = {"noise": {"source": args.noise}}
    for title, baseline, options in (
        ("clean", clean, OPTIONS),
        ("reverb and noise", clean.replace(**WET), wet_options),
    ):
        print(f"\n{title}: times real time, and cost")
        for name, changes in options.items():
            # Built here, because a pool's process may not start the ones that simulate rooms.
            ots.SessionDataset(ots.Corpus.open(args.store), baseline.replace(**changes))
            with multiprocessing.get_context("fork").Pool(1) as pool:
                speed, cost = pool.apply(time_option, (args.store, baseline, changes, args.rounds))
            print(f"  {name:26}{speed:8,.0f}x {cost:6.2f}", flush=True)


if __name__ == "__main__":
    main()
