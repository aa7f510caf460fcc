"""`onthefly-sim fit`."""

import argparse
from pathlib import Path
from typing import get_args

from onthefly_sim.base.errors import DataError
from onthefly_sim.config.files import write_yaml
from onthefly_sim.fitting.fit import FITTED_KEYS, Model, fit_turn_taking
from onthefly_sim.fitting.stats import comparison
from onthefly_sim.io.cache import digest
from onthefly_sim.turns.labels import read_labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", metavar="RTTM", help="an RTTM file or folder, or a lhotse manifest of supervisions or cuts")
    add("--out", required=True, metavar="CONFIG", help="the YAML file to write")
    add("--window", type=float, metavar="SECONDS", help="the length of the sessions (default: 90 or less)")
    add("--uem", metavar="PATH", help="a UEM file or folder: use only these regions")
    add(
        "--model",
        choices=get_args(Model),
        default="fitted",
        help="markov is shorter and less like the labels",
    )
    add("--force", action="store_true", help="replace a file that was edited or that fit did not write")


def run(args: argparse.Namespace) -> None:
    out = Path(args.out).expanduser()
    if out.exists() and not (args.force or _is_replaceable(out)):
        raise DataError(f"{out} exists and is not as fit wrote it; choose another --out, or add --force")
    config, sample = fit_turn_taking(read_labels(args.labels, args.uem), args.window, args.model)
    table = comparison({"fitted to": sample})
    out.parent.mkdir(parents=True, exist_ok=True)
    write_yaml({key: value for key, value in config.to_dict().items() if key in FITTED_KEYS}, out)
    text = "".join(f"# {line}\n" for line in table.splitlines()) + out.read_text(encoding="utf-8")
    out.write_text(f"{_signature(text)}\n{text}", encoding="utf-8")
    print(
        f"{table}\n\nWrote {out} ({out.stat().st_size / 1000:.0f} kB), for sessions of {config.duration:g} s."
    )


def _signature(text: str) -> str:
    return f"# Written by `onthefly-sim fit` ({digest(text)[:8]}). Add any other settings below."


def _is_replaceable(path: Path) -> bool:
    """Whether nothing of the user's would be lost."""
    first, _, rest = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return not (first + rest).strip() or first == _signature(rest)
