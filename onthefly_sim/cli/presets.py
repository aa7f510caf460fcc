"""`onthefly-sim presets`."""

import argparse
import re
from itertools import takewhile

from onthefly_sim.config.files import preset_names, preset_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`onthefly-sim config NAME` shows all the settings of one."


def run(args: argparse.Namespace) -> None:
    names = preset_names()
    for name in names:
        print(f"{name:{max(map(len, names))}}  {_purpose(name)}")


def _purpose(name: str) -> str:
    """The first sentence of the comment that the preset's file begins with."""
    lines = takewhile(lambda line: line.startswith("#"), preset_path(name).read_text("utf-8").splitlines())
    comment = " ".join(line.lstrip("# ") for line in lines)
    return re.split(r"(?<!et al\.)(?<=\.) ", comment)[0]
