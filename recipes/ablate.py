"""Train a recipe once for each setting and seed, and compare the results in a table and a plot.

    python -m recipes.ablate recipes/vad/ablation.yaml OUT --data.store STORE

A study is a YAML file with `recipe`, `config` (beside it), `options` for every run, and `arms`: a name and
further options for each setting. Options that this command does not know go to `fit`.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure

import onthefly_sim as ots
from recipes.common.cli import command_line, run

RECIPES = ("vad", "diarization", "msdd", "ts_asr")
Results = dict[str, list[dict[str, float]]]
"""For each arm, the scores of each seed."""


def ablate(argv: list[str]) -> Results:
    parser = argparse.ArgumentParser(
        "python -m recipes.ablate",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("study", type=Path)
    parser.add_argument("out", type=Path, help="finished runs in it are kept and not repeated")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--audio", help="real recordings to score each run on, with --rttm")
    parser.add_argument("--rttm")
    parser.add_argument("--uem")
    args, passed_on = parser.parse_known_args(argv)
    study = _read_study(args.study)
    recipe = import_module(f"recipes.{study['recipe']}.__main__")
    if args.seeds < 1 or bool(args.audio) != bool(args.rttm) or (args.audio and not recipe.COMMANDS):
        parser.error("use 1 or more --seeds, and --audio only with --rttm and a recipe that has `predict`")
    config = args.study.parent / study["config"]
    results: Results = {str(arm): [] for arm in study["arms"]}
    for seed in range(args.seeds):
        for arm, own in study["arms"].items():
            options = [*_flags(study.get("options")), *passed_on, *_flags(own), f"--seed_everything={seed}"]
            settings = json.dumps([study["recipe"], _read_yaml(config), options])
            folder = args.out / "runs" / hashlib.sha256(settings.encode()).hexdigest()[:20]
            results[str(arm)].append(_scores(recipe, [f"--config={config}", *options], folder, args))
    (args.out / "results.json").write_text(json.dumps(results, indent=1))
    (args.out / "table.md").write_text(table(results), encoding="utf-8")
    plot(results, study.get("plot")).savefig(args.out / "plot.png", dpi=110)
    return results


def _read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ots.ConfigError(f"{path} is not valid YAML: {error}") from None


def _read_study(path: Path) -> dict[str, Any]:
    study = _read_yaml(path)
    if (
        not isinstance(study, dict)
        or set(study) - {"recipe", "config", "options", "arms", "plot"}
        or study.get("recipe") not in RECIPES
        or not isinstance(study.get("config"), str)
        or not isinstance(study.get("arms"), dict)
        or not study["arms"]
    ):
        raise ots.ConfigError(
            f"{path} is no study; give `recipe` ({', '.join(RECIPES)}), `config` and a mapping of `arms`, "
            "and beside them only `options` and `plot`"
        )
    return study


def _flags(options: dict[str, Any] | None) -> list[str]:
    return [
        f"--{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in (options or {}).items()
    ]


def _scores(recipe: Any, options: list[str], folder: Path, args: argparse.Namespace) -> dict[str, float]:
    """One run's scores on the test sessions, which are kept, and on the real recordings."""
    finished = folder / "test.json"
    if not finished.exists():
        shutil.rmtree(folder, ignore_errors=True)
        cli = run(recipe.MODEL, ["fit", *options, f"--out={folder}"])
        finished.write_text(json.dumps(cli.trainer.test(cli.model, cli.datamodule, verbose=False)[0]))
    scores = {f"simulated {name}": value for name, value in json.loads(finished.read_text()).items()}
    if args.audio:
        predict, score = recipe.COMMANDS
        predict(folder / "last.ckpt", args.audio, folder / "real")
        scores |= {
            f"real {name}": value for name, value in score(folder / "real", args.rttm, args.uem).items()
        }
    return scores


def table(results: Results) -> str:
    """Markdown: the mean over seeds, and their standard deviation if there are several."""
    names = list(next(iter(results.values()))[0])
    rows = [["setting", *names], ["---"] * (len(names) + 1)]
    for arm, runs in results.items():
        columns = np.array([[scores[name] for scores in runs] for name in names])
        cells = [f"{v.mean():.3f}" + (f" ± {v.std(ddof=1):.3f}" if len(v) > 1 else "") for v in columns]
        rows.append([arm.replace("|", "\\|"), *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(results: Results, wanted: list[str] | None) -> Figure:
    """A panel for each `wanted` score, or for all: a dot for each seed and a bar at their mean."""
    names = list(next(iter(results.values()))[0])
    names = [name for name in wanted or () if name in names] or names
    figure = Figure((2.2 + 2.6 * len(names), 1 + 0.35 * len(results)), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True):
        values = np.array([[scores[name] for scores in runs] for runs in results.values()])
        axes.plot(values, range(len(values)), "o", color="C0", alpha=0.6)
        axes.plot(values.mean(1), range(len(values)), "k|", markersize=14)
        axes.set_yticks(range(len(values)), list(results), parse_math=False)
        axes.set(xlabel=name.replace("_", " "), ylim=(len(values) - 0.5, -0.5))
        axes.grid(alpha=0.3)
    return figure


if __name__ == "__main__":
    with command_line() as arguments:
        print(table(ablate(arguments)))
