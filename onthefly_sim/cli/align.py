"""`onthefly-sim align`."""

import argparse
import shlex

from onthefly_sim.ingest.align.job import DEFAULT_MIN_FIT, DEFAULT_MODEL, align


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="an audio folder, or a lhotse or NeMo manifest with texts")
    add("out", metavar="OUT", help="the folder for the TextGrids; those already there are kept")
    add("--transcripts", metavar="PATH", help="a folder of texts, or a list of them (default: in SOURCE)")
    add("--model", default=DEFAULT_MODEL, help="a CTC model's name or folder (default: %(default)s)")
    add("--device", help="such as cpu or cuda:1 (default: the GPU if there is one)")
    add(
        "--min-fit",
        type=float,
        default=DEFAULT_MIN_FIT,
        metavar="SHARE",
        help="leave out texts that agree less with what the model hears (default: %(default)s)",
    )
    add("--audio-root", metavar="FOLDER", help="where a manifest's relative paths start")
    add("--no-progress", dest="progress", action="store_false", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    names = ("transcripts", "model", "device", "min_fit", "audio_root", "progress")
    print(align(args.source, args.out, **{name: getattr(args, name) for name in names}))
    following = ["onthefly-sim", "prepare", args.source, "STORE", "--alignments", args.out]
    print("Next:", shlex.join(following + (["--audio-root", args.audio_root] if args.audio_root else [])))
