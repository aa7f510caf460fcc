"""`onthefly-sim fit`."""

import argparse
import shlex
from pathlib import Path
from typing import get_args

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.base.settings import plain
from onthefly_sim.config.files import OWN_FOLDER, as_yaml
from onthefly_sim.fitting.fit import USUAL_PRESET, Fit, fit_recordings
from onthefly_sim.fitting.sound.stats import sound_comparison
from onthefly_sim.fitting.stats import comparison
from onthefly_sim.fitting.turn_taking import Model
from onthefly_sim.io.atomic import atomic_write
from onthefly_sim.io.cache import digest

NOISE_NOTE = (
    "The noise is audio cut from the recordings' pauses. This config needs its folder,\n"
    "so move the two together, and share it only where you may share the recordings."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", nargs="?", metavar="RTTM", help="an RTTM file or folder, or a lhotse manifest")
    add(
        "--audio",
        metavar="FOLDER",
        help="the recordings, to fit the sound too; without RTTM, the sound alone",
    )
    add(
        "--out",
        required=True,
        metavar="CONFIG",
        help="the YAML file to write; noise goes in a folder beside it",
    )
    add("--window", type=float, metavar="SECONDS", help="the length of the sessions (default: 90 or less)")
    add("--uem", metavar="PATH", help="a UEM file or folder: use only these regions")
    add(
        "--model",
        choices=get_args(Model),
        default="fitted",
        help="markov is shorter and less like the labels",
    )
    add(
        "--preset", default=USUAL_PRESET, help=f"gives the turn-taking without RTTM (default: {USUAL_PRESET})"
    )
    add("--force", action="store_true", help="replace a file that was edited or that fit did not write")


def run(args: argparse.Namespace) -> None:
    out = Path(args.out).expanduser()
    if out.is_dir():
        raise DataError(f"{out} is a folder; give the name of a file, such as {out / 'fitted.yaml'}")
    if out.exists() and not (args.force or _is_replaceable(out)):
        raise DataError(f"{out} exists and is not as fit wrote it; choose another --out, or add --force")
    noise = out.with_name(f"{out.stem}-noise")
    fit = fit_recordings(args.labels, args.window, args.uem, args.model, args.audio, noise, args.preset)
    tables = [comparison({"fitted to": fit.timing})] if fit.timing else []
    tables += [sound_comparison({"fitted to": fit.sound})] if fit.sound else []
    seconds, comment = fit.config.duration, "\n\n".join([NOISE_NOTE] * fit.has_cut_noise + tables)
    text = "".join(f"# {line}".rstrip() + "\n" for line in comment.splitlines()) + _as_yaml(fit, noise.name)
    with atomic_write(out) as draft:
        draft.write_text(f"{_signature(text)}\n{text}", encoding="utf-8")
    print(
        *tables,
        f"Wrote {out} ({out.stat().st_size / 1000:.0f} kB), for sessions of {np.max(seconds):g} s.",
        sep="\n\n",
    )
    if fit.has_cut_noise:
        print(f"Wrote {noise}. {NOISE_NOTE}")
    if fit.sound and args.labels:
        prepare = ["onthefly-sim", "prepare", args.audio, "own-voices", "--alignments", args.labels]
        print(
            "\nTo add the recordings' own single-speaker stretches as a source of speech:\n"
            f"  {shlex.join(prepare)}\n"
            '  corpus = ots.Corpus.combine([ots.Corpus.open("store"), ots.Corpus.open("own-voices")])'
        )


def _as_yaml(fit: Fit, noise_folder: str) -> str:
    """With the long turn model last."""
    keys = ({"extends": fit.preset} if fit.preset else {}) | plain(fit.keys)
    if fit.has_cut_noise:
        keys["noise"] = keys["noise"] | {"source": OWN_FOLDER + noise_folder}
    return as_yaml(dict(sorted(keys.items(), key=lambda item: item[0] == "turns")))


def _signature(text: str) -> str:
    return f"# Written by `onthefly-sim fit` ({digest(text)[:8]}). Add any other settings below."


def _is_replaceable(path: Path) -> bool:
    """Whether nothing of the user's would be lost."""
    first, _, rest = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return not (first + rest).strip() or first == _signature(rest)
