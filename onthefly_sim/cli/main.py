"""Finds the subcommand, loads only its module, and turns user errors into one line."""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.version import __version__

# Each is a module in this folder with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "demo": "train a tiny VAD on bundled synthetic voices, with no download",
    "prepare": "turn aligned speech into a store",
    "align": "find word times for audio that has transcripts",
    "info": "summarise or verify a store, and list its speakers",
    "presets": "list the presets, with what each is for",
    "config": "print every setting of a preset or file, as YAML",
    "fit": "learn a config from the turn-taking in RTTM files",
    "stats": "compare sessions with what was asked, and with real conversations",
    "export": "write sessions as audio, RTTM, transcripts and manifests",
    "preview": "show sessions in a page with players, or in a picture",
}


class _Parser(argparse.ArgumentParser):
    """Answers a mistyped command, option or choice with the closest one."""

    def parse_known_args(self, *args: Any, **options: Any) -> Any:
        parsed, unknown = super().parse_known_args(*args, **options)
        if mistyped := [word.partition("=")[0] for word in unknown if word.startswith("--")]:
            self._refuse(
                f"unknown option {mistyped[0]}", mistyped[0], re.findall(r"--\w[\w-]*", self.format_usage())
            )
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        if match := re.search(r"invalid choice: '(.*?)'.*\(choose from (.*)\)", message):
            self._refuse(message, match[1], match[2].replace("'", "").split(", "))
        super().error(message)

    def _refuse(self, message: str, given: str, known: list[str]) -> NoReturn:
        from onthefly_sim.base.settings import suggestion

        super().error(f"{message}; {suggestion(given, known, 'see --help')}")


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """A parser that lists all commands and knows the options of the `chosen` one."""
    parser = _Parser(prog="onthefly-sim", description="Simulate conversations on the fly.")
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
    warnings.formatwarning = lambda message, *_, **__: f"onthefly-sim: warning: {message}\n"
    try:
        args.run(args)
    except (ConfigError, DataError, OSError) as error:
        print(f"onthefly-sim: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
