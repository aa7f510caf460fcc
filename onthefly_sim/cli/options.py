"""The options that choose speakers, a config and a seed, shared by the commands that simulate."""

import argparse
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import suggestion
from onthefly_sim.config.config import Config
from onthefly_sim.config.files import parse_yaml, preset_names
from onthefly_sim.corpus.corpus import Corpus


def add_config_options(parser: argparse.ArgumentParser) -> None:
    """Add `--config`, `--set` and `--seed`. Read them with `config_from(args)` and `args.seed`."""
    add = parser.add_argument
    add(
        "--config",
        metavar="CONFIG",
        help=f"a YAML file, or a preset: {', '.join(preset_names())} (default: the default settings)",
    )
    add_set_option(parser)
    add("--seed", type=int, default=0, metavar="S", help="decides every session (default: 0)")


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting, such as duration=30 or reverb.prob=1; may be repeated",
    )


def add_speaker_options(parser: argparse.ArgumentParser) -> None:
    """Add `--only-speakers` and `--exclude-speakers`. Read them with `corpus_from(store, args)`."""
    parser.add_argument(
        "--only-speakers", nargs="+", metavar="NAME", help="use only these speakers of the store"
    )
    parser.add_argument("--exclude-speakers", nargs="+", metavar="NAME", help="use all but these")


def corpus_from(store: str, args: argparse.Namespace) -> Corpus:
    corpus = Corpus.open(store)
    if args.exclude_speakers:
        corpus = corpus.exclude(args.exclude_speakers)
    return corpus.select(args.only_speakers) if args.only_speakers else corpus


def add_range_options(parser: argparse.ArgumentParser) -> None:
    """Add `--first` and `--epoch`, which say where in the stream to start."""
    add = parser.add_argument
    add("--first", type=int, default=0, metavar="I", help="the first session's index (default: 0)")
    add("--epoch", type=int, default=0, metavar="E", help="the stream's epoch; -1 is validation (default: 0)")


def config_from(args: argparse.Namespace) -> Config:
    """The config that `--config` names, with each `--set` applied."""
    changes: dict[str, Any] = {}
    for assignment in args.set:
        _assign(changes, assignment)
    config = Config() if args.config is None else load_config(args.config)
    try:
        return config.replace(**changes)
    except ConfigError as error:
        raise ConfigError(f"--set: {error}") from None


def load_config(name: str) -> Config:
    """The config in the file `name`, or else the preset of that name."""
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return Config.load(path)
    if name.lower() in preset_names():
        return Config.preset(name)
    remedy = suggestion(name, preset_names(), f"give a YAML file or one of {', '.join(preset_names())}")
    raise ConfigError(f"{name}: no such file or preset; {remedy}")


def _assign(changes: dict[str, Any], assignment: str) -> None:
    path, equals, text = assignment.partition("=")
    *parents, last = keys = [key.strip() for key in path.split(".")]
    if not equals or not all(keys):
        raise ConfigError(f"--set {assignment}: write it as KEY=VALUE, such as reverb.prob=0.5")
    for key in parents:
        changes = changes.setdefault(key, {})
        if not isinstance(changes, dict):
            raise ConfigError(f"--set {assignment}: an earlier --set gave {key} a plain value; keep one")
    try:
        changes[last] = parse_yaml(text)
    except ConfigError as error:
        raise ConfigError(f"--set {assignment}: {error}") from None
