"""Finds the subcommand, loads only its module, and turns user errors into one line."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.version import __version__

# Each is a module in this folder with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "demo": "train a tiny VAD on bundled synthetic voices, with no download",
    "prepare": "turn aligned speech into a store",
    "align": "find word times for audio that has transcripts",
    "info": "summarise or verify a store",
    "fit": "learn a config from the turn-taking in RTTM files",
    "stats": "compare sessions with what was asked, and with real conversations",
    "export": "write sessions as audio, RTTM, transcripts and manifests",
    "preview": "show sessions in a page with players, or in a picture",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """A parser that lists all commands and knows the options of the `chosen` one."""
    parser = argparse.ArgumentParser(prog="onthefly-sim", description="Simulate conversations on the fly.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == chosen:
            command = import_module(f"onthefly_sim.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `onthefly-sim` and return its exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    args = build_parser(argv[0] if argv else None).parse_args(argv)
    try:
        args.run(args)
    except (ConfigError, DataError, OSError) as error:
        print(f"onthefly-sim: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
