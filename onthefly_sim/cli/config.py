"""`onthefly-sim config`."""

import argparse

from onthefly_sim.cli.options import add_set_option, config_from
from onthefly_sim.config.files import as_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", metavar="PRESET_OR_FILE", help="default: the default settings")
    add_set_option(parser)


def run(args: argparse.Namespace) -> None:
    print(as_yaml(config_from(args).to_dict()), end="")
