"""`onthefly-sim demo`."""

import argparse
from pathlib import Path

from onthefly_sim.demo.run import STEPS, run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default="onthefly_demo", metavar="FOLDER", help="where to write (default: onthefly_demo)")
    add("--steps", type=int, default=STEPS, metavar="N", help=f"training steps (default: {STEPS})")


def run(args: argparse.Namespace) -> None:
    run_demo(Path(args.out).expanduser(), args.steps)
