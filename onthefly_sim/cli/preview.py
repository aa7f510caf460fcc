"""`onthefly-sim preview`."""

import argparse

from onthefly_sim.cli.options import (
    add_config_options,
    add_range_options,
    add_speaker_options,
    config_from,
    corpus_from,
)
from onthefly_sim.preview.save import save_preview
from onthefly_sim.simulator import Simulator, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE")
    add("--out", default="preview.html", metavar="FILE", help=".html or .png (default: preview.html)")
    add_speaker_options(parser)
    add_config_options(parser)
    add("--sessions", type=int, default=4, metavar="N", help="how many to show (default: 4)")
    add_range_options(parser)


def run(args: argparse.Namespace) -> None:
    first, count = whole_number("first", args.first, 0), whole_number("sessions", args.sessions, 1)
    simulator = Simulator(corpus_from(args.store, args), config_from(args), args.seed)
    sessions = (simulator.session(index, args.epoch) for index in range(first, first + count))
    caption = " · ".join([args.store, args.config or "default settings", *args.set, f"seed {args.seed}"])
    print(f"Wrote {save_preview(sessions, args.out, caption)}")
